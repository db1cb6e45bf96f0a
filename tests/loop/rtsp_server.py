"""Serves a red ball over RTSP on loopback, with GStreamer. Run it with the system's Python: PORT."""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtsp", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtsp, GstRtspServer  # noqa: E402

# The ball stands still, and a patch of snow in the corner keeps the picture from being frozen.
PIPELINE = """(
    compositor name=mix ! video/x-raw,format=I420
        ! x264enc tune=zerolatency speed-preset=ultrafast key-int-max=5 threads=1 ! rtph264pay name=pay0 pt=96
    videotestsrc is-live=true pattern=ball animation-mode=frames motion=hsweep foreground-color=0xffff0000
        num-buffers=1 ! video/x-raw,width=320,height=240,framerate=15/1 ! imagefreeze is-live=true ! mix.
    videotestsrc is-live=true pattern=snow ! video/x-raw,width=16,height=16,framerate=15/1 ! mix.
)"""

Gst.init(None)
if len(sys.argv) < 2:  # only asked whether everything is installed
    sys.exit(not all(map(Gst.ElementFactory.find, ("x264enc", "compositor", "imagefreeze", "rtph264pay"))))
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=sys.argv[1])
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(PIPELINE)
factory.set_protocols(GstRtsp.RTSPLowerTrans.TCP)  # TCP only, so that no other port is opened
server.get_mount_points().add_factory("/camera", factory)
server.attach(None)
GLib.MainLoop().run()
