"""Any layout becomes one image set, which is decoded once into a memory map."""
