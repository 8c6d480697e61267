from ptolab.cli import script

script()
