"""Work that is recorded once and run many times: the graphs of users, and the traces of operators."""
