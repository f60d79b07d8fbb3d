//! Files that are renamed, replaced, deleted or linked to while they are open.

use crate::{child::*, files::*, support::*};
use bufmgr::{FileOptions, Pool};
use std::{
    fs,
    os::{fd::AsRawFd, unix::fs::symlink},
    path::Path,
};

/// Renames each segment of `from` to the same segment of `to`.
fn rename_segments(from: &Path, to: &Path) {
    let segments = (0..).take_while(|&nth| segment_path(from, nth).exists());
    segments.for_each(|nth| fs::rename(segment_path(from, nth), segment_path(to, nth)).unwrap());
}

#[test]
fn removing_a_file_spares_the_one_that_was_renamed_over_it() {
    on_every_engine(16, |pool| {
        // The old file's third segment is the only one that keeps its name.
        for (old, new) in
            [(Table::new(6), Table::new(4)), (Table::segmented(6, 2), Table::segmented(4, 2))]
        {
            let file = old.open_with(pool, steal());
            put(&file, 0, 7);
            rename_segments(&new.path, &old.path);
            file.remove().unwrap();
            assert_eq!(on_disk(&old.path), as_made(&new));
        }
    });
}

#[test]
fn truncating_a_file_spares_the_one_that_was_renamed_over_it() {
    on_every_engine(16, |pool| {
        let (old, new) = (Table::segmented(6, 2), Table::segmented(6, 2));
        let file = old.open_with(pool, steal());
        rename_segments(&new.path, &old.path);
        file.truncate(1).and_then(|()| file.close()).unwrap();
        assert_eq!(on_disk(&old.path), as_made(&new));
    });
}

#[test]
fn growing_a_file_spares_the_one_that_was_renamed_over_it() {
    on_every_engine(16, |pool| {
        // The old file's next segment would be one of the new file's, or would lengthen it.
        for pages in [6, 2] {
            let (old, new) = (Table::segmented(2, 2), Table::segmented(pages, 2));
            let file = old.open_with(pool, steal());
            rename_segments(&new.path, &old.path);
            let grown = file.extend(2).and_then(|first| {
                drop(pool.client().overwrite(file.page(first), |bytes| stamp(bytes, 7))?);
                file.close()
            });
            assert_eq!(on_disk(&old.path), as_made(&new), "{grown:?}");
        }
    });
}

#[test]
fn removing_a_file_that_is_already_deleted_succeeds() {
    let table = Table::segmented(4, 2);
    let file = table.open_with(&pool_of(16).build().unwrap(), steal());
    fs::remove_file(&table.path).unwrap();
    file.remove().unwrap();
    assert_eq!(names_in(table.directory.path()), [""; 0]);
}

/// Moves a file in each way, before and after the pool has given up its descriptor, and changes it.
fn is_found_after_every_move(pool: &Pool, crowd_out: &dyn Fn()) {
    let moves =
        [("a/db.tmp", "a/db", "a/db"), ("a/db.tmp", "b/db", "b/db"), ("a", "c", "c/db.tmp")];
    for (from, to, ends_at) in moves {
        for moved_while_given_up in [false, true] {
            println!("{from} to {to}, while given up: {moved_while_given_up}");
            let root = tempfile::tempdir().unwrap();
            let at = |name| root.path().join(name);
            fs::create_dir(at("a")).and_then(|()| fs::create_dir(at("b"))).unwrap();
            let file = pool.open(at("a/db.tmp"), steal().create()).unwrap();
            file.extend(2).unwrap();
            put(&file, 0, 1);
            file.checkpoint().unwrap();
            if moved_while_given_up {
                crowd_out();
            }
            fs::rename(at(from), at(to)).unwrap();
            crowd_out();
            put(&file, 1, 2);
            file.close().unwrap();
            assert_eq!(on_disk(&at(ends_at)), [1, 2]);
        }
    }
}

#[test]
fn a_renamed_file_is_found_again() {
    in_child(|| with_few_descriptors(is_found_after_every_move));
}

#[test]
fn a_renamed_file_is_found_again_by_an_ordinary_user() {
    in_child(|| {
        become_ordinary();
        with_few_descriptors(is_found_after_every_move);
    });
}

#[test]
fn a_spill_file_that_was_unlinked_keeps_working() {
    in_child(|| {
        become_ordinary();
        with_few_descriptors(|pool, crowd_out| {
            let directory = tempfile::tempdir().unwrap();
            let path = directory.path().join("spill");
            let file = pool.open(&path, steal().create()).unwrap();
            fs::remove_file(&path).unwrap();
            file.extend(40).unwrap();
            crowd_out();
            (0..40).for_each(|block| put(&file, block, block));
            crowd_out();
            for block in 0..40 {
                assert_eq!(stamp_of(&pool.pin(file.page(block)).unwrap().read()), block);
            }
            file.close().unwrap();
            assert_eq!(names_in(directory.path()), [""; 0]);
        });
    });
}

/// On ext4 and XFS the new file gets the old one's inode number, if nothing holds that.
#[test]
fn a_file_made_in_place_of_a_deleted_one_is_never_taken_for_it() {
    in_child(|| {
        with_few_descriptors(|pool, crowd_out| {
            for segment in 0..2 {
                let table = Table::segmented(4, 2);
                let file = table.open_with(pool, steal());
                crowd_out();
                let (path, block) = (segment_path(&table.path, segment), 2 * segment as u64);
                fs::remove_file(&path).and_then(|()| fs::write(&path, [9; 2 * PAGE])).unwrap();
                if let Ok(page) = pool.pin(file.page(block)) {
                    table.check(&page.read(), block);
                }
                let client = pool.client();
                let written = client.overwrite(file.page(block), |bytes| stamp(bytes, 7)).map(drop);
                let outcomes = (written, file.checkpoint(), file.truncate(0), file.remove());
                assert!(fs::read(&path).unwrap() == [9; 2 * PAGE], "{outcomes:?}");
            }
        });
    });
}

#[test]
fn a_segmented_file_is_whole_and_grows_in_its_own_folder_through_a_link() {
    on_every_engine(16, |pool| {
        let (table, elsewhere) = (Table::segmented(10, 4), tempfile::tempdir().unwrap());
        let link = elsewhere.path().join("link");
        symlink(&table.path, &link).unwrap();
        let file = pool.open(&link, steal().segment_pages(4)).unwrap();
        assert_eq!(file.page_count(), 10);
        table.scan(&file, 0..10);
        file.extend(4).and_then(|_| file.close()).unwrap();
        assert_eq!(on_disk(&table.path).len(), 14);
        assert_eq!(names_in(elsewhere.path()), ["link"]);
    });
}

/// Version 0.1.0 put the later segments there.
#[test]
fn a_file_whose_later_segments_lie_beside_the_link_is_whole_and_grows_there() {
    on_every_engine(16, |pool| {
        let (table, elsewhere) = (Table::segmented(10, 4), tempfile::tempdir().unwrap());
        let first = elsewhere.path().join("first");
        fs::rename(&table.path, &first).and_then(|()| symlink(&first, &table.path)).unwrap();
        let file = table.open_with(pool, steal());
        assert_eq!(file.page_count(), 10);
        table.scan(&file, 0..10);
        file.extend(4).and_then(|_| file.close()).unwrap();
        assert_eq!(table.open_with(pool, FileOptions::read_only()).page_count(), 14);
        assert_eq!(names_in(elsewhere.path()), ["first"]);
    });
}

#[test]
fn a_segment_that_is_a_link_to_nowhere_is_an_error_and_not_the_end() {
    let pool = pool_of(16).build().unwrap();
    // The last case opens the file through a link, with its later segment beside that.
    for (pages, moved) in [(10, &[2][..]), (10, &[1, 2]), (6, &[0, 1])] {
        let (table, volume) = (Table::segmented(pages, 4), tempfile::tempdir().unwrap());
        let target = |nth: usize| volume.path().join(format!("part{nth}"));
        for &nth in moved {
            let path = segment_path(&table.path, nth);
            fs::rename(&path, target(nth)).and_then(|()| symlink(target(nth), &path)).unwrap();
        }
        assert_eq!(table.open(&pool).page_count(), pages);
        let last = *moved.last().unwrap();
        fs::remove_file(target(last)).unwrap();
        let error = pool.open(&table.path, FileOptions::read_only().segment_pages(4)).unwrap_err();
        assert!(error.to_string().contains(&format!("table.{last}: No such file")), "{error}");
    }
}

#[test]
fn a_file_that_was_opened_by_a_relative_name_outlasts_a_change_of_directory() {
    in_child(|| {
        with_few_descriptors(|pool, crowd_out| {
            let (table, other) = (Table::segmented(4, 2), Table::segmented(4, 2));
            std::env::set_current_dir(table.directory.path()).unwrap();
            let file = pool.open("table", steal().segment_pages(2)).unwrap();
            std::env::set_current_dir(other.directory.path()).unwrap();
            crowd_out();
            table.scan(&file, 0..4);
            file.remove().unwrap();
            assert_eq!((on_disk(&table.path), on_disk(&other.path)), (vec![], as_made(&other)));
        });
    });
}

/// A second link, and then the removal of the first, publishes a file without overwriting another.
#[test]
fn a_file_whose_only_name_cannot_be_found_gets_no_segment_that_would_be_lost() {
    on_every_engine(16, |pool| {
        let table = Table::segmented(2, 4);
        let (file, published) = (table.open_with(pool, steal()), table.path.with_extension("done"));
        fs::hard_link(&table.path, &published).unwrap();
        fs::remove_file(&table.path).unwrap();
        file.extend(2).unwrap();
        file.checkpoint().unwrap();
        file.extend(1).unwrap();
        assert!(matches!(file.checkpoint(), Err(bufmgr::Error::Replaced { .. })));
        file.truncate(4).unwrap();
    });
}

#[test]
fn a_file_whose_only_name_cannot_be_found_keeps_its_descriptor() {
    in_child(|| {
        with_few_descriptors(|pool, crowd_out| {
            let table = Table::new(2);
            let (file, published) =
                (table.open_with(pool, steal()), table.path.with_extension("done"));
            fs::hard_link(&table.path, &published).unwrap();
            fs::remove_file(&table.path).unwrap();
            crowd_out();
            put(&file, 0, 7);
            file.close().unwrap();
            assert_eq!(on_disk(&published)[0], 7);
        });
    });
}

#[test]
fn a_file_that_never_had_a_name_outlasts_the_descriptor_that_it_was_opened_through() {
    in_child(|| {
        with_few_descriptors(|pool, crowd_out| {
            let nameless = tempfile::tempfile().unwrap();
            let path = format!("/proc/self/fd/{}", nameless.as_raw_fd());
            let file = pool.open(path, steal()).unwrap();
            file.extend(1).unwrap();
            crowd_out();
            drop(nameless);
            put(&file, 0, 7);
            file.close().unwrap();
        });
    });
}
