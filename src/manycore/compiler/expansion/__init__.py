"""The lowering of calls and of complex numbers. It needs only the IR, so the front end's checks can use it too."""
