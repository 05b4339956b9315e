"""Each vendor's compiler and emulator. Rockchip's runs under an interpreter of its own."""
