"""Serves a red square over RTSP on loopback, with GStreamer. Run it with the system's Python: PORT."""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtsp", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtsp, GstRtspServer  # noqa: E402

# The square stands still, and a patch of snow in the corner keeps the picture from being frozen.
PIPELINE = """(
    compositor name=mix background=black sink_0::xpos=100 sink_0::ypos=80
        ! video/x-raw,format=I420,width=320,height=240
        ! x264enc tune=zerolatency speed-preset=ultrafast key-int-max=5 threads=1 ! rtph264pay name=pay0 pt=96
    videotestsrc is-live=true pattern=red ! video/x-raw,width=40,height=40,framerate=15/1 ! mix.sink_0
    videotestsrc is-live=true pattern=snow ! video/x-raw,width=16,height=16,framerate=15/1 ! mix.sink_1
)"""

Gst.init(None)
if len(sys.argv) < 2:  # only asked whether everything is installed
    sys.exit(not all(map(Gst.ElementFactory.find, ("x264enc", "compositor", "rtph264pay"))))
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=sys.argv[1])
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(PIPELINE)
factory.set_protocols(GstRtsp.RTSPLowerTrans.TCP)  # TCP only, so that no other port is opened
server.get_mount_points().add_factory("/camera", factory)
server.attach(None)
GLib.MainLoop().run()
