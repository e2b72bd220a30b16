// SPDX-License-Identifier: GPL-2.0

//! Rules: their text, and which occasions they pick.

use std::collections::HashSet;

use fastrand::Rng;

use crate::{Field, Kind, Target};

/// Why a rule, or a request about rules, is turned down.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuleError {
    #[error("unknown {what} {name:?}; expected {known}")]
    Unknown {
        what: &'static str,
        name: String,
        known: String,
    },
    #[error("expected KEY=VALUE, not {0:?}")]
    NoValue(String),
    #[error("{0} is given twice")]
    Repeated(String),
    #[error("{0} must be a number from 0 to {1}")]
    OutOfRange(String, u64),
    #[error("there can be at most {0} rules")]
    TooMany(usize),
}

/// Returns the one of `items` that is called `name`.
pub(crate) fn find<T: Copy>(
    what: &'static str,
    name: &str,
    items: &[T],
    name_of: fn(&T) -> &'static str,
) -> Result<T, RuleError> {
    let found = items.iter().find(|item| name_of(item) == name);
    found.copied().ok_or_else(|| RuleError::Unknown {
        what,
        name: name.into(),
        known: Vec::from_iter(items.iter().map(name_of)).join(", "),
    })
}

fn number(key: &str, text: &str, max: u64) -> Result<u64, RuleError> {
    let value = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let value = value.ok().filter(|&value| value <= max);
    value.ok_or_else(|| RuleError::OutOfRange(key.into(), max))
}

/// Splits `,KEY=VALUE...` into pairs.
fn pairs<'a>(words: impl Iterator<Item = &'a str>) -> Result<Vec<(&'a str, &'a str)>, RuleError> {
    let mut keys = HashSet::new();
    let pair = |word: &'a str| match word.split_once('=') {
        None => Err(RuleError::NoValue(word.into())),
        Some((key, _)) if !keys.insert(key) => Err(RuleError::Repeated(key.into())),
        Some(pair) => Ok(pair),
    };
    words.map(pair).collect()
}

/// Returns the fields of a kind and of its target, with offsets from the same start.
fn fields_of(kind: &Kind, target: Option<&Target>) -> Vec<Field> {
    let own = target.into_iter().flat_map(|target| {
        target.fields.iter().map(|field| Field {
            offset: target.start + field.offset,
            ..*field
        })
    });
    kind.fields.iter().copied().chain(own).collect()
}

pub(crate) struct Rule {
    pub(crate) text: String,
    pub(crate) kind: &'static Kind,
    pub(crate) fired: u64,
    target: Option<&'static str>,
    values: Vec<(Field, u64)>,
    after: u64,
    count: u64,
    chance: f64,
    rng: Rng,
}

impl Rule {
    pub(crate) fn parse(text: &str, kinds: &[&'static Kind]) -> Result<Self, RuleError> {
        let mut words = text.split(',');
        let kind = find("fault", words.next().unwrap_or(""), kinds, |it| it.name)?;
        let pairs = pairs(words)?;

        let on = pairs.iter().find(|(key, _)| *key == "on");
        let target = on.filter(|_| !kind.targets.is_empty());
        let target = target.map(|(_, name)| find("target", name, kind.targets, |it| it.name));
        let target = target.transpose()?;
        let mut keys = Vec::from(["after", "count", "chance", "seed"].map(Field::word));
        keys.extend(kind.targets.first().map(|_| Field::word("on")));
        keys.extend(fields_of(kind, target.as_ref()));

        let (mut after, mut count, mut chance, mut seed) = (0, kind.default_count, 1.0, 0);
        let mut values = Vec::new();
        for (key, value) in pairs {
            let field = find("key", key, &keys, Field::key)?;
            match key {
                "on" => {}
                "after" => after = number(key, value, u64::MAX)?,
                "count" => count = number(key, value, u64::MAX)?,
                "seed" => seed = number(key, value, u64::MAX)?,
                "chance" => {
                    let parsed = value.parse().ok().filter(|it| (0.0..=1.0).contains(it));
                    chance = parsed.ok_or(RuleError::OutOfRange(key.into(), 1))?;
                }
                _ => values.push((field, number(key, value, field.max())?)),
            }
        }
        // Or rules of two kinds with one seed would pick the same occasions.
        let mix = |seed, byte| Rng::with_seed(seed ^ u64::from(byte)).u64(..);
        Ok(Self {
            text: text.into(),
            kind,
            fired: 0,
            target: target.map(|target| target.name).or(kind.default_target),
            values,
            after,
            count,
            chance,
            rng: Rng::with_seed(kind.name.bytes().fold(seed, mix)),
        })
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.fired >= self.count
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.after == 0
    }

    /// Tells whether the rule may yet fire for `kind`, on `target` or else on any.
    pub(crate) fn awaits(&self, kind: &Kind, target: Option<&str>) -> bool {
        let elsewhere = self.target.zip(target).is_some_and(|(own, it)| own != it);
        std::ptr::eq(self.kind, kind) && !elsewhere && !self.is_spent()
    }

    /// Takes one occasion.
    pub(crate) fn meet(&mut self, target: Option<&str>) -> Option<Hit> {
        if !self.has_begun() {
            self.after -= 1;
            return None;
        }
        if self.rng.f64() >= self.chance {
            return None;
        }
        self.fired += 1;
        let mut targets = self.kind.targets.iter();
        Some(Hit {
            kind: self.kind,
            target: targets.find(|it| Some(it.name) == target),
            values: self.values.clone(),
            rng: self.rng.fork(),
        })
    }
}

/// A fault that is to happen now.
#[must_use]
pub struct Hit {
    kind: &'static Kind,
    target: Option<&'static Target>,
    values: Vec<(Field, u64)>,
    pub(crate) rng: Rng,
}

impl Hit {
    /// Returns what the rule gave for the field `key`.
    pub fn value(&self, key: &str) -> Option<u64> {
        let found = self.values.iter().find(|(field, _)| field.key() == key);
        found.map(|&(_, value)| value)
    }

    /// Writes the rule's values into the structure in `bytes`. If it gave none, the seed picks one
    /// field and a value for it.
    pub fn overwrite(mut self, bytes: &mut [u8]) {
        if self.values.is_empty() {
            let field = self.rng.choice(fields_of(self.kind, self.target));
            let (near, any) = (self.rng.u64(..64), self.rng.u64(..));
            let value = self.rng.choice([0, near, any, u64::MAX]);
            self.values.extend(field.zip(value));
        }
        for (Field { offset, size, .. }, value) in self.values {
            if let Some(place) = bytes.get_mut(offset..offset + size) {
                place.copy_from_slice(&value.to_le_bytes()[..size]);
            }
        }
    }

    /// Returns what to tell in place of `truth`, for a kind whose field is a [`Field::word`].
    pub fn replace(self, truth: u32) -> u32 {
        let mut bytes = truth.to_le_bytes();
        self.overwrite(&mut bytes);
        u32::from_le_bytes(bytes)
    }
}
