# Which windows a frame has, and how they are cut into tiles.
#
# Level n shrinks the frame by 2 ** ((n - UNIT_LEVEL) / 6), and its cells start at the frame's corner. Neither depends
# on the frame's size, min_size or regions: those only choose among the same windows.

from libc.math cimport ceil, floor, log2, sqrt
from libc.stdint cimport int64_t, uint8_t

from boost.channels cimport CELL, Channels, compute_channels
from boost.scan cimport WINDOW_MARGIN, Hit, Hits, Span, Trees, scan_tile
from boxes.geometry cimport BOX_UNIT, Box
from image.octaves cimport UNIT, Grid, Octaves
from simd cimport *


cdef enum:
    LEVELS = 96
    UNIT_LEVEL = 12  # so level 0 enlarges four times
    TILE_COLUMNS = 240  # windows; with the widest window this stays within MOST_COLUMNS
    TILE_ROWS = 120  # larger tiles repeat less of their borders; smaller ones stay in the cache
    REGION_GAP = 12  # regions whose windows are closer than this many cells share tiles: fewer borders, more windows

ctypedef struct Search:
    const Trees *cascades
    int cascade_count
    int *first_levels  # per cascade
    int effort
    int level_stride
    int width
    int height
    const Box *regions  # NULL for the whole frame
    int region_count

ctypedef struct Tile:
    int level
    Span boxes  # the top left cells of the boxes that it scores
    int columns  # of its channels, which start WINDOW_MARGIN before those
    int rows
    int64_t windows  # counters, for the profile
    int64_t trees
    double channel_seconds
    double scan_seconds


cdef inline int64_t level_step(int level) noexcept nogil:
    """The size of a level's pixel, in UNITs."""
    cdef int64_t[6] sixths = [65536, 73562, 82570, 92682, 104032, 116772]
    return sixths[level % 6] << (level // 6) >> (UNIT_LEVEL // 6)


cdef inline double box_size(const Trees *trees) noexcept nogil:
    return CELL * sqrt(trees.columns * trees.rows)


cdef inline void choose_first_levels(
    Search *search, double min_size, double picture_size, double most_zoom
) noexcept nogil:
    """Start each cascade at the level whose box is nearest the smallest size wanted; `min_size` 0 is the default."""
    cdef double size, fraction = min(1.0, sqrt(<double>search.width * search.height) / picture_size)
    cdef const Trees *trees
    cdef int index, level, stride = search.level_stride
    for index in range(search.cascade_count):
        trees = &search.cascades[index]
        size = trees.smallest[search.effort]
        # In a smaller frame objects may be smaller too.
        size = min_size if min_size > 0 else max(size * fraction, min(size, box_size(trees) / most_zoom))
        level = UNIT_LEVEL + stride * <int>floor(6 * log2(size / box_size(trees)) / stride + 0.5)
        search.first_levels[index] = max(level, UNIT_LEVEL % stride)


cdef inline bint is_empty(Span span) noexcept nogil:
    return span.left >= span.right or span.top >= span.bottom


cdef inline Span common_span(Span a, Span b) noexcept nogil:
    return Span(max(a.left, b.left), max(a.top, b.top), min(a.right, b.right), min(a.bottom, b.bottom))


cdef inline Span joined_span(Span a, Span b) noexcept nogil:
    if is_empty(a) or is_empty(b):
        return b if is_empty(a) else a
    return Span(min(a.left, b.left), min(a.top, b.top), max(a.right, b.right), max(a.bottom, b.bottom))


cdef inline Span box_cells(const Search *search, int cascade, int level) noexcept nogil:
    """The top left cells of a cascade's boxes on a level. A box may hang out of the frame by about a fifth."""
    cdef const Trees *trees = &search.cascades[cascade]
    cdef int64_t cell = CELL * level_step(level)
    cdef int columns = (<int64_t>search.width * UNIT + cell // 2) // cell
    cdef int rows = (<int64_t>search.height * UNIT + cell // 2) // cell
    cdef int out_x = (trees.columns + 3) // 5, out_y = (trees.rows + 3) // 5
    if level < search.first_levels[cascade] or trees.columns > columns + out_x or trees.rows > rows + out_y:
        return Span(0, 0, 0, 0)
    return Span(-out_x, -out_y, columns + out_x - trees.columns + 1, rows + out_y - trees.rows + 1)


cdef inline Span cells_touching(Box region, const Trees *trees, int level) noexcept nogil:
    """The top left cells of the boxes that overlap a region."""
    cdef double cell = <double>CELL * level_step(level) * BOX_UNIT / UNIT
    if region.left >= region.right or region.top >= region.bottom:
        return Span(0, 0, 0, 0)
    return Span(
        <int>floor(region.left / cell) - trees.columns + 1,
        <int>floor(region.top / cell) - trees.rows + 1,
        <int>ceil(region.right / cell),
        <int>ceil(region.bottom / cell),
    )


cdef inline bint is_wanted(const Search *search, Hit hit) noexcept nogil:
    """Tiles are rectangles, so they may hold windows that touch no region."""
    cdef Span span
    cdef int index
    for index in range(search.region_count):
        span = cells_touching(search.regions[index], &search.cascades[hit.cascade], hit.level)
        if span.left <= hit.column < span.right and span.top <= hit.row < span.bottom:
            return True
    return search.regions == NULL


cdef inline Box hit_box(const Search *search, Hit hit) noexcept nogil:
    cdef const Trees *trees = &search.cascades[hit.cascade]
    cdef int64_t cell = CELL * level_step(hit.level)
    return Box(
        hit.column * cell >> 12, hit.row * cell >> 12,
        (hit.column + trees.columns) * cell >> 12, (hit.row + trees.rows) * cell >> 12,
    )


cdef inline int level_spans(const Search *search, int level, Span *spans) noexcept nogil:
    """Write disjoint spans that cover a level's wanted boxes, at most one per region, and return how many."""
    cdef Span span, cells, near
    cdef int region, cascade, index, count = 0
    for region in range(search.region_count if search.regions != NULL else 1):
        span = Span(0, 0, 0, 0)
        for cascade in range(search.cascade_count):
            cells = box_cells(search, cascade, level)
            if search.regions != NULL:
                cells = common_span(cells, cells_touching(search.regions[region], &search.cascades[cascade], level))
            span = joined_span(span, cells)
        if is_empty(span):
            continue
        index = 0
        while index < count:
            near = Span(span.left - REGION_GAP, span.top - REGION_GAP, span.right + REGION_GAP, span.bottom + REGION_GAP)
            if is_empty(common_span(near, spans[index])):
                index += 1
            else:
                count -= 1
                span, spans[index], index = joined_span(span, spans[index]), spans[count], 0
        spans[count] = span
        count += 1
    return count


cdef inline Tile make_tile(const Search *search, int level, Span boxes) noexcept nogil:
    cdef Tile tile = Tile(level, boxes, 0, 0, 0, 0, 0, 0)
    cdef const Trees *trees
    cdef Span span
    cdef int cascade
    for cascade in range(search.cascade_count):
        trees, span = &search.cascades[cascade], common_span(boxes, box_cells(search, cascade, level))
        if not is_empty(span):
            tile.columns = max(tile.columns, span.right - boxes.left - 1 + trees.columns + 2 * WINDOW_MARGIN)
            tile.rows = max(tile.rows, span.bottom - boxes.top - 1 + trees.rows + 2 * WINDOW_MARGIN)
    return tile


cdef inline int plan_tiles(const Search *search, int threads, Span *spans, Tile *tiles, int capacity) noexcept nogil:
    """Write up to `capacity` tiles, finest level first, and return how many there are. `spans` is scratch."""
    cdef int level = UNIT_LEVEL % search.level_stride, count = 0, largest = 0
    cdef int index, width, height, across, down, x, y
    cdef Span span
    cdef Tile tile
    while level < LEVELS:
        for index in range(level_spans(search, level, spans)):
            span = spans[index]
            width, height = span.right - span.left, span.bottom - span.top
            across, down = (width + TILE_COLUMNS - 1) // TILE_COLUMNS, (height + TILE_ROWS - 1) // TILE_ROWS
            # The finest level is near half the work, so with many threads no tile may be the whole of it.
            largest = max(largest, width * height)
            down = max(down, min(<int>ceil(threads / 2.0 * width * height / largest / across), height // 16))
            for y in range(down):
                for x in range(across):
                    tile = make_tile(search, level, Span(
                        span.left + width * x // across, span.top + height * y // down,
                        span.left + width * (x + 1) // across, span.top + height * (y + 1) // down,
                    ))
                    if tile.columns and count < capacity:
                        tiles[count] = tile
                    count += tile.columns > 0
        level += search.level_stride
    return count


cdef inline void search_tile(
    const Search *search, const Octaves *image, Tile *tile, uint8_t *memory, Hits *hits, bint timed
) noexcept nogil:
    """Compute a tile's channels once, and run every cascade on them."""
    cdef int64_t step = level_step(tile.level)
    cdef int left = tile.boxes.left, top = tile.boxes.top, cascade
    cdef Grid grid = Grid((left - WINDOW_MARGIN) * CELL * step, (top - WINDOW_MARGIN) * CELL * step, step, step)
    cdef double start = clock_seconds() if timed else 0
    cdef Channels channels = compute_channels(image, grid, tile.columns, tile.rows, memory)
    cdef double middle = clock_seconds() if timed else 0
    cdef Span span
    tile.windows = tile.trees = 0
    for cascade in range(search.cascade_count):
        span = common_span(tile.boxes, box_cells(search, cascade, tile.level))
        if not is_empty(span):
            span = Span(span.left - left, span.top - top, span.right - left, span.bottom - top)
            tile.windows += (span.right - span.left) * (span.bottom - span.top)
            tile.trees += scan_tile(
                &search.cascades[cascade], search.effort, channels, span, Hit(0, cascade, tile.level, top, left), hits
            )
    if timed:
        tile.channel_seconds, tile.scan_seconds = middle - start, clock_seconds() - middle
