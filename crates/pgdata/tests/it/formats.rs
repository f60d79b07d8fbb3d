//! The parsers, on bytes written out here.

use pgdata::{Condition, ConditionError, Operator, Type};

#[test]
fn a_numeric_with_impossible_digits_does_not_print() {
    let print = |bytes: &[u8]| {
        let mut out = Vec::new();
        Type::Numeric.print(bytes, &mut out).ok().map(|()| out)
    };
    assert_eq!(print(&[0x00, 0x80, 0x0F, 0x27]).unwrap(), b"9999");
    for bytes in [&[0x00, 0x80, 0x10, 0x27][..], &[0x00, 0x80, 1], &[0x00, 0xE0], &[0, 0], &[]] {
        assert_eq!(print(bytes), None, "{bytes:?}");
    }
}

#[test]
fn conditions_parse_as_people_type_them() {
    for (text, column, operator, value) in [
        ("a<>1", "a", Operator::NotEqual, "1"),
        ("a != !", "a", Operator::NotEqual, "!"),
        ("a = 'null'", "a", Operator::Equal, "null"),
        ("a = Null", "a", Operator::ComparedWithNull, ""),
        ("a <> NULL ", "a", Operator::ComparedWithNull, ""),
        ("Unit Price is null", "Unit Price", Operator::IsNull, ""),
        (" is IS\tNOT  NULL\r\n", "is", Operator::IsNotNull, ""),
        ("a=1", "a", Operator::Equal, "1"),
        ("  Unit Price\t>=  -1.5 ", "Unit Price", Operator::GreaterOrEqual, "-1.5"),
        ("a<-1", "a", Operator::Less, "-1"),
        ("at <= 2024-01-01 10:00", "at", Operator::LessOrEqual, "2024-01-01 10:00"),
        ("a > ' <it''s> '", "a", Operator::Greater, " <it's> "),
        ("a = it's = b", "a", Operator::Equal, "it's = b"),
        ("a = black and white", "a", Operator::Equal, "black and white"),
        ("a = '\"b\" or c = d'", "a", Operator::Equal, "\"b\" or c = d"),
        ("a = \"", "a", Operator::Equal, "\""),
        ("a = ''", "a", Operator::Equal, ""),
    ] {
        let (column, value) = (column.into(), value.into());
        assert_eq!(text.parse(), Ok(Condition { column, operator, value }));
    }
    for text in
        ["", "a", "= 1", "!= 1", "a !< 1", "IS NULL", "a NOT NULL", "a == 1", "a => 1", "a LIKE b"]
    {
        assert_eq!(text.parse::<Condition>(), Err(ConditionError::Operator), "{text}");
    }
    for text in ["a = \"b\"", "a = ‘b c’", "a = “”"] {
        assert_eq!(text.parse::<Condition>(), Err(ConditionError::OtherQuotes), "{text}");
    }
    for text in [
        "a = b AND c IS NULL",
        "a = b AND c = d",
        "a>b or c<'d'",
        "a = b AND c IN(1,2)",
        "a = b AND c BETWEEN 1 AND 5",
        "a = b OR c IS TRUE",
    ] {
        assert_eq!(text.parse::<Condition>(), Err(ConditionError::Several), "{text}");
    }
    for text in ["a = E'b'", "a = date '2024-01-31'", "a = lower('B')", "a = NULL::text"] {
        assert_eq!(text.parse::<Condition>(), Err(ConditionError::Expression), "{text}");
    }
    assert_eq!("a = ".parse::<Condition>(), Err(ConditionError::NoValue));
    for text in ["a = '", "a = 'b", "a = 'b' AND c = 'd'"] {
        assert_eq!(text.parse::<Condition>(), Err(ConditionError::Quotes), "{text}");
    }
}
