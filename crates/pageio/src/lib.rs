//! Page I/O behind one trait: io_uring, worker threads, blocking calls and a simulated device.
