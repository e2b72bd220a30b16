// SPDX-License-Identifier: GPL-2.0

//! The vocabulary of rules.

/// Something that can go wrong. Kinds are told apart by address, so each is a `static`.
#[derive(Debug)]
pub struct Kind {
    pub(crate) name: &'static str,
    pub(crate) targets: &'static [Target],
    pub(crate) fields: &'static [Field],
    pub(crate) default_target: Option<&'static str>,
    pub(crate) default_count: u64,
}

impl Kind {
    /// Returns a kind whose rules fire at every occasion, unless they say otherwise.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            targets: &[],
            fields: &[],
            default_target: None,
            default_count: u64::MAX,
        }
    }

    /// Lets a rule choose among `targets` with `on=`. One that does not is for them all.
    pub const fn on(self, targets: &'static [Target]) -> Self {
        Self { targets, ..self }
    }

    /// Makes a rule without `on=` one for the first target alone.
    pub const fn on_first_by_default(self) -> Self {
        Self {
            default_target: Some(self.targets[0].name),
            ..self
        }
    }

    /// Lets a rule give values to `fields`.
    pub const fn with(self, fields: &'static [Field]) -> Self {
        Self { fields, ..self }
    }

    /// Makes a rule without `count=` fire only once.
    pub const fn once(self) -> Self {
        Self {
            default_count: 1,
            ..self
        }
    }
}

/// A sort of occasion, such as one command.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub(crate) name: &'static str,
    pub(crate) fields: &'static [Field],
    pub(crate) start: usize,
}

impl Target {
    /// Returns the target that `on=name` selects.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            fields: &[],
            start: 0,
        }
    }

    /// Adds `fields` to those of the kind. Their offsets count from byte `start`.
    pub const fn with(self, start: usize, fields: &'static [Field]) -> Self {
        Self {
            fields,
            start,
            ..self
        }
    }
}

/// A number that a rule can give: a parameter, or a little-endian member of a structure.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub(crate) name: &'static str,
    pub(crate) offset: usize,
    pub(crate) size: usize,
}

impl Field {
    /// Returns a member of a structure. Of a longer one, only eight bytes can be set.
    pub const fn new(name: &'static str, offset: usize, size: usize) -> Self {
        Self {
            name,
            offset,
            size: if size < 8 { size } else { 8 },
        }
    }

    /// Returns the fields for `N` members, each given as its name, offset and size.
    pub const fn list<const N: usize>(members: &[(&'static str, usize, usize)]) -> [Self; N] {
        let (mut fields, mut index) = ([Self::word(""); N], 0);
        while index < N {
            let (name, offset, size) = members[index];
            fields[index] = Self::new(name, offset, size);
            index += 1;
        }
        fields
    }

    /// Returns a field of 32 bits that stands alone.
    pub const fn word(name: &'static str) -> Self {
        Self::new(name, 0, size_of::<u32>())
    }

    /// Names may come from `stringify!`, which keeps the prefix of a raw identifier.
    pub(crate) fn key(&self) -> &'static str {
        self.name.trim_start_matches("r#")
    }

    pub(crate) fn max(&self) -> u64 {
        u64::MAX.checked_shr(64 - 8 * self.size as u32).unwrap_or(0)
    }
}

/// Makes a constant slice of [`Field`]s from the `FIELDS` of a structure in a device's ABI.
#[macro_export]
macro_rules! fields_of {
    ($layout:ty) => {
        const { &$crate::Field::list::<{ <$layout>::FIELDS.len() }>(<$layout>::FIELDS) }
    };
}
