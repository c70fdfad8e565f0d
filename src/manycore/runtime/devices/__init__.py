"""Back ends, platforms, devices and contexts, with what each context holds on a device."""
