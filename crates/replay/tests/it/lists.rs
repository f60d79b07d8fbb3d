use std::io::Read;

use replay::{ListError, read_list, read_list_up_to};

#[test]
fn every_way_of_saving_a_list_gives_the_same_blocks() {
    for text in [
        "12\n7\n12\n",
        "12\n7\n12",
        "12\r7\r12\r",
        "\u{feff}12\r\n7\r\n\r\n12\r\n",
        "#!/bin/cat\n#TODO\n# WHY?\n# a comment\n  12\t\n\n\u{a0}7\n012\n",
        "(12,3)\n(7,1)\n( 12, 4 )\n",
        "  ctid  \n--------\n (12,3)\n (7,1)\n (12,4)\n(3 rows)\n\nTime: 0.412 ms\n",
        " ?column? \n----------\n       12\n        7\n       12\n(3 Zeilen)\n",
        "ctid\n(12,3)\n(7,1)\n(12,4)\n(3 rows)\n",
        "ctid\n\"(12,3)\"\n\"(7,1)\"\n\"(12,4)\"\n",
        "ctid,key\n\"(12,3)\",1\n\"(7,1)\",2\n\"(12,4)\",f(x)\n",
        "Block;;\n12;;\n7;;\n;;\n\"12\";;\n",
        " t | key\n---+---\n (12,3) | 1\n (7,1)  | 2\n (12,4) | 3\n(3 rows)\n",
        "+--------+\n|  mine  |\n+--------+\n| (12,3) |\n| (7,1)  |\n| (12,4) |\n+--------+\n",
        " mine\n──────\n (12,3)\n(1 row)\n\n mine\n──────\n (7,1)\n (12,4)\n(2 rows)\n",
    ] {
        assert_eq!(read_list(text.as_bytes()).unwrap(), [12, 7, 12], "{text:?}");
    }
    let utf16: Vec<u8> = "\u{feff}12\r\n7\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read_list(&utf16[..]).unwrap(), [12, 7]);
    assert_eq!(read_list(&b" ctid\n------\n(0 rows)\n"[..]).unwrap(), [0u64; 0]);
}

#[test]
fn a_separator_s_hint_and_a_korean_footer_are_passed_over() {
    for text in ["sep=,\nblock\n7\n", "sep=;\r\n7\r\n", "7\n(1개 행)\n"] {
        assert_eq!(read_list(text.as_bytes()).unwrap(), [7], "{text}");
    }
}

#[test]
fn a_bad_line_is_named() {
    for bad in [
        "banana",
        "-1",
        "1.5",
        "1,234",
        "12 13",
        "0x10",
        "1e3",
        "(12,3",
        "(12,x)",
        "(12)",
        "(1,2)3",
        "(1,2) (3,4)",
        "block 5",
        "#N/A",
        "#NV",
        "#Н/Д",
        "#DIV/0!",
        "#NAME?,4",
        "#WERT!",
        "18446744073709551616",
    ] {
        for (before, after, number) in [("", "\n2\n", 1), ("1\r\n\r\n", "\n2\n", 3), ("1\n", "", 2)]
        {
            match read_list(format!("{before}{bad}{after}").as_bytes()) {
                Err(ListError::BadLine { line, text }) => assert_eq!((line, &*text), (number, bad)),
                other => panic!("{bad:?} gave {other:?}"),
            }
        }
    }
}

#[test]
fn an_endless_line_is_refused() {
    let endless = b"1\n".chain(std::io::repeat(b'7'));
    assert!(matches!(read_list(endless), Err(ListError::LongLine { line: 2 })));
}

#[test]
fn a_list_ends_at_its_limit_whatever_its_lines_hold() {
    assert_eq!(read_list_up_to(&b"1\n\n3\n"[..], 3).unwrap(), [1, 3]);
    for line in ["1\n", "\n", "\r", "# more\n", "-----\n", "(1,2)\r\n"] {
        let refused = read_list_up_to(line.repeat(4).as_bytes(), 3);
        assert!(matches!(refused, Err(ListError::TooLong { max_lines: 3 })), "{line:?}");
    }
}

#[test]
fn an_endless_list_is_refused() {
    assert!(matches!(read_list(std::io::repeat(b'\n')), Err(ListError::TooLong { .. })));
}

#[test]
fn a_list_of_megabytes_is_read_whole() {
    let text: String = (0..1_000_000).map(|block| format!("{block}\n")).collect();
    assert!(read_list(text.as_bytes()).unwrap().into_iter().eq(0..1_000_000));
}
