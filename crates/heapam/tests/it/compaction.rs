//! Compaction keeps every slot's contents and leaves no gap.

use heapam::raw::*;
use heapam::*;

use crate::rig::*;

fn contents(page: &[u8]) -> Vec<String> {
    let page = HeapPage::parse(page, 0).unwrap();
    let describe = |slot| match page.item(slot).unwrap() {
        Item::Tuple(tuple) => format!("{:?}", tuple.bytes()),
        other => format!("{other:?}"),
    };
    (1..=MAX_SLOTS as u16).map(describe).collect()
}

#[test]
fn any_order_and_any_gaps() {
    for_seeds(1000, |rng| {
        let (mut page, longest) =
            (raw_page(&[]), rng.choice([24, 32, 64, 96, 128, 136, 250, 3000]).unwrap());
        let mut sizes = Vec::new();
        loop {
            let tuple: Vec<u8> = (0..rng.usize(24..=longest)).map(|_| rng.u8(..)).collect();
            if relation::free_space(&page) < tuple.len().next_multiple_of(8) + 4 {
                break;
            }
            relation::push_item(&mut page, &tuple);
            sizes.push(tuple.len().next_multiple_of(8));
        }
        let (slots, removed) = (sizes.len(), rng.choice([0.0, 0.02, 0.2, 0.9, 1.0]).unwrap());
        for slot in 1..=slots {
            if rng.f64() < removed {
                let (state, offset) = rng.choice([(0, 0), (3, 0), (2, 1)]).unwrap();
                set_pointer(&mut page, slot, state, if slot == 1 { 0 } else { offset }, 0);
                sizes[slot - 1] = 0;
            }
        }
        if sizes[0] == 0 {
            set_pointer(&mut page, 1, 3, 0, 0);
        }
        let pointers = page[24..24 + 4 * slots].as_chunks_mut::<4>().0;
        for _ in 0..rng.choice([0, 1, 500]).unwrap() {
            pointers.swap(rng.usize(..slots), rng.usize(..slots));
        }
        let last_used =
            pointers.iter().rposition(|&pointer| pointer != [0; 4]).map_or(0, |at| at + 1);

        let before = contents(&page);
        compact(&mut page, 0).unwrap();
        assert_eq!(contents(&page), before);
        assert_eq!(
            relation::free_space(&page),
            PAGE_SIZE - 24 - 4 * last_used - sizes.iter().sum::<usize>()
        );
    });
}

#[test]
fn no_copy_spills_into_the_header_of_a_full_page() {
    for upper in (32..300).step_by(8) {
        for last in (24..300).step_by(8) {
            let mut page = raw_page(&[vec![0xEE; last], vec![0xDD; PAGE_SIZE - upper - last]]);
            page[24..32].rotate_left(4);
            let before = (page[..24].to_vec(), contents(&page));
            compact(&mut page, 0).unwrap();
            assert_eq!((page[..24].to_vec(), contents(&page)), before, "{upper} {last}");
        }
    }
}

#[test]
fn a_damaged_page_is_left_as_it_was() {
    let sound = raw_page(&[vec![1; 40], vec![2; 24]]);
    for (offset, size, problem) in
        [(8160, 40, "line pointer"), (8128, 64, "overlap"), (4000, 24, "line pointer")]
    {
        let mut page = sound;
        set_pointer(&mut page, 2, 1, offset, size);
        let before = page;
        let damage = compact(&mut page, 9).unwrap_err();
        assert!(damage.block == 9 && damage.problem.contains(problem), "{damage}");
        assert_eq!(page, before);
    }
}
