"""What gradients cost: against the forward pass, against other libraries, and against a kernel written by hand."""
