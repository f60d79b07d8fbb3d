pub(crate) mod direction;
