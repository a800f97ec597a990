"""Run in an empty network namespace: `broomd camera`, whose camera fails once after its fifth frame."""

import sys

from broomd.cli.main import main

if sys.argv.pop(1) == "basler":
    from broomd_sensors.cameras.basler import Basler as Driver

    def unplug(device):
        device._camera.DestroyDevice()
else:
    from genicam import gentl

    from broomd_sensors.cameras.gentl import GenTL as Driver

    def unplug(device):
        """The simulated camera cannot be removed, so the calls that reach it fail once each."""
        acquirer = device._acquirer

        def failing(name):
            def fail(**arguments):
                delattr(acquirer, name)
                raise gentl.IoException("the device is gone")

            setattr(acquirer, name, fail)

        failing("try_fetch")
        failing("stop")


grab, frames = Driver.grab, []


def grab_until_unplugged(device, timeout_s):
    if len(frames) == 5:
        frames.append(None)
        unplug(device)
    frame = grab(device, timeout_s)
    frames.extend([frame.counter] if frame else [])
    return frame


Driver.grab = grab_until_unplugged
main()
