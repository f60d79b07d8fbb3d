//! A crash-safe key-value store with its own page format and log, on the public API alone.
//!
//! `cargo run --example kv -- DIR 1=10 2=20 1 2 3` stores two pairs and looks up three keys.

mod page;
#[cfg(all(test, target_os = "linux"))]
mod power_cuts;
mod store;

use bufmgr::Pool;
use store::{Result, Store};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let dir = arguments.next().ok_or("usage: kv DIR [KEY=VALUE | KEY]...")?;
    std::fs::create_dir_all(&dir)?;
    let pool = Pool::builder().page_size(page::SIZE).build()?;
    let mut store = Store::open(&pool, dir.as_ref(), 4096)?;

    let mut keys = Vec::new();
    for argument in arguments {
        match argument.split_once('=') {
            Some((key, value)) => store.put(key.parse()?, value.parse()?)?,
            None => keys.push(argument.parse()?),
        }
    }
    store.commit()?;
    for (key, value) in keys.iter().zip(store.get_many(&keys)?) {
        match value {
            Some(value) => println!("{key} = {value}"),
            None => println!("{key} is not set"),
        }
    }
    Ok(())
}
