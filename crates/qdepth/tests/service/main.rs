//! Whole pools under a global subscriber, recorded on demand as a service would. A recording takes
//! in every pool of the process, so these tests run one at a time.

mod causes;
mod on_demand;
mod rig;
