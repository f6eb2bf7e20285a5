from jevtime.importing.arm import import_log as import_log
