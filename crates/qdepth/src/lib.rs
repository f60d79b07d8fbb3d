//! Records Foreread's tracing events and explains a run's queue depth.
