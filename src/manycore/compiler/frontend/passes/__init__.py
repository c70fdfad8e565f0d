"""The passes and checks that end every translation, since they refuse kernels and add the sites of faults."""
