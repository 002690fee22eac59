"""Where rows come from: files, pipes, brokers and sockets."""
