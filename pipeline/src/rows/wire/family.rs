//! The bytes of a family.

use bytes::{BufMut, Bytes};

use super::{Fields, malformed, put_blob, put_name};
use crate::Result;
use crate::rows::family::{Child, Family};

impl Family {
    pub(in crate::rows) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put_name(&mut out, &self.root);
        out.put_u16(self.children.len() as u16);
        for child in &self.children {
            put_name(&mut out, &child.name);
            out.put_u16(child.parent as u16);
            out.put_u16(child.on.len() as u16);
            child.on.iter().flat_map(|(own, parents)| [own, parents]).for_each(|it| put_blob(&mut out, it.as_bytes()));
        }
        out
    }

    pub(super) fn decode(bytes: Bytes) -> Result<Self> {
        let mut fields = Fields(bytes);
        let mut family = Self::of(fields.name()?);
        let children = fields.count()?;
        if children >= Self::MAX_TABLES {
            return Err(malformed("has a family of too many tables"));
        }
        for earlier in 0..children {
            let (name, parent) = (fields.name()?, fields.count()?);
            let on = (0..fields.count()?).map(|_| Ok((fields.text()?, fields.text()?))).collect::<Result<Vec<_>>>()?;
            if parent > earlier || on.is_empty() || family.place_of(&name).is_some() {
                return Err(malformed("has tables that do not form a tree"));
            }
            family.children.push(Child { name, parent, on });
        }
        Ok(family)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::rows::schema::Name;
    use crate::rows::terms::{Terms, Write};

    fn terms(family: Family) -> Terms {
        Terms { write: Write::Merge, family: Some(family.into()), ..Terms::default() }
    }

    fn sample() -> Family {
        let name = |table: &str| Name { schema: None, table: table.into() };
        let child = Child { name: name("c"), parent: 0, on: vec![("f".into(), "k".into())] };
        Family { root: Name { schema: Some("s".into()), ..name("r") }, children: vec![child] }
    }

    #[test]
    fn the_bytes_are_pinned() {
        #[rustfmt::skip]
        let pinned = [
            "03 00 00000000 00000000 00",     // An archive that stops at errors, with no part, origin or flags.
            "00000023",                       // Its family:
            "00000001 73 00000001 72 0001",   // the root s.r with one child,
            "00000000 00000001 63 0000",      // which is c, under table 0,
            "0001 00000001 66 00000001 6b",   // with its column f equal to the parent's k.
        ];
        let pinned = hex::decode(pinned.concat().replace(' ', "")).unwrap();
        assert_eq!(terms(sample()).encode(), pinned);
        assert_eq!(Terms::decode(pinned.into()), Ok(terms(sample())));
    }

    #[test]
    fn what_is_no_tree_is_refused() {
        let changes: [fn(&mut Family); 3] = [
            |family| family.children[0].parent = 1,
            |family| family.children[0].on.clear(),
            |family| family.children[0].name = family.root.clone(),
        ];
        for change in changes {
            let mut family = sample();
            change(&mut family);
            assert!(Family::decode(family.encode().into()).unwrap_err().cause.contains("tree"));
        }
    }

    fn any_family() -> impl Strategy<Value = Family> {
        let on = prop::collection::vec(("[a港]{1,3}", "[a港]{1,3}"), 1..3);
        let children = prop::collection::vec((prop::option::of("[s港]{1,2}"), any::<Index>(), on), 0..6);
        children.prop_map(|children| {
            let children = children.into_iter().enumerate().map(|(earlier, (schema, parent, on))| Child {
                name: Name { schema, table: format!("t{earlier}") },
                parent: parent.index(earlier + 1),
                on,
            });
            Family { children: children.collect(), ..sample() }
        })
    }

    proptest! {
        #[test]
        fn terms_keep_their_family_and_never_decode_without_it(family in any_family(), cut: Index) {
            let bytes = Bytes::from(terms(family.clone()).encode());
            prop_assert!(Terms::decode(bytes.slice(..cut.index(bytes.len()))).is_err());
            prop_assert_eq!(Terms::decode(bytes), Ok(terms(family)));
        }

        #[test]
        fn damage_never_yields_a_child_before_its_parent(family in any_family(), at: Index, byte: u8) {
            let mut bytes = family.encode();
            *at.get_mut(&mut bytes) = byte;
            let children = Family::decode(bytes.into()).map_or(Vec::new(), |family| family.children);
            prop_assert!(children.iter().enumerate().all(|(earlier, child)| child.parent <= earlier));
        }
    }
}
