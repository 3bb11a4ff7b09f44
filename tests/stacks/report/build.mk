PACKAGES_stacks += chromium chromium-driver python3-selenium lammps lammps-examples
PACKAGES_bench += chromium chromium-driver python3-selenium
