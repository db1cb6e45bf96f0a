/* Makes an emulated program's monotonic clock count its instructions, one to a nanosecond. Every timer in it then
 * gives exact, repeatable counts. Load it into qemu-user twice: as a plugin, which counts, and with LD_PRELOAD, since
 * qemu answers the guest's clock_gettime by calling its own. QEMU 7.2 plugin API; single-threaded guests only.
 */
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct block;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, struct block *)) __attribute__((weak));
void qemu_plugin_register_vcpu_tb_exec_inline(struct block *, int, void *, uint64_t) __attribute__((weak));
size_t qemu_plugin_tb_n_insns(const struct block *) __attribute__((weak));
enum { INLINE_ADD_U64 };

int qemu_plugin_version = 1;
static uint64_t count;

static void translated(uint64_t id, struct block *block) {
    qemu_plugin_register_vcpu_tb_exec_inline(block, INLINE_ADD_U64, &count, qemu_plugin_tb_n_insns(block));
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    return 0;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    if (clock != CLOCK_MONOTONIC || !count) return syscall(SYS_clock_gettime, clock, now);
    *now = (struct timespec){count / 1000000000, count % 1000000000};
    return 0;
}
