//! The subscripts in the source text of an array section, which clang passes with `-g`.

/// The step of one subscript.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SubscriptStep {
    Known(usize),
    /// It is an expression, such as `n` or `1 + 1`.
    Unknown,
}

/// The step of each subscript from the first section on. clang gives each of those a record.
///
/// `a[i].b[0:4:2][j][1:2:n]` has 2, 1 and an unknown one.
pub(crate) fn steps(text: &str) -> Option<Vec<SubscriptStep>> {
    let subscripts: Vec<Vec<&str>> = split(text)?;
    let step = |parts: &Vec<&str>| match parts.get(2).map(|step| step.trim()) {
        None | Some("") => SubscriptStep::Known(1),
        Some(step) => step
            .parse()
            .ok()
            .filter(|&step| step > 0)
            .map_or(SubscriptStep::Unknown, SubscriptStep::Known),
    };
    let first: usize = subscripts.iter().position(|parts| parts.len() > 1)?;
    Some(subscripts[first..].iter().map(step).collect())
}

/// What lies between the colons of each outermost subscript, unless that cannot be told.
fn split(text: &str) -> Option<Vec<Vec<&str>>> {
    let mut subscripts: Vec<Vec<&str>> = Vec::new();
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut brackets, mut parentheses, mut conditionals) = (0_u32, 0_u32, 0_u32);
    for (at, character) in text.char_indices() {
        match character {
            '(' => parentheses += 1,
            ')' => parentheses = parentheses.checked_sub(1)?,
            _ if parentheses > 0 => {}
            '[' => {
                brackets += 1;
                start = if brackets == 1 { at + 1 } else { start };
            }
            ']' => {
                brackets = brackets.checked_sub(1)?;
                if brackets == 0 {
                    parts.push(&text[start..at]);
                    subscripts.push(std::mem::take(&mut parts));
                }
            }
            _ if brackets != 1 => {}
            '?' => conditionals += 1,
            ':' if may_be_scope(&text[at..]) => return None,
            ':' if conditionals > 0 => conditionals -= 1,
            ':' => {
                parts.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    Some(subscripts)
}

/// `a[i::n]` is a section with no length in C, but names `n` in the scope `i` in C++.
fn may_be_scope(text: &str) -> bool {
    let starts_name = |character: char| character.is_alphabetic() || character == '_';
    text.strip_prefix("::").is_some_and(|rest| rest.starts_with(starts_name))
}

#[cfg(test)]
mod tests {
    use super::SubscriptStep::{Known, Unknown};
    use super::steps;

    #[test]
    fn only_the_colons_of_a_section_count() {
        assert_eq!(steps("a[i].b[0:4:2][j][1:2:n]"), Some(vec![Known(2), Known(1), Unknown]));
        assert_eq!(steps("p[i > 0 ? 1 : 2:n:3]"), Some(vec![Known(3)]));
        assert_eq!(steps("a[i ? b[0] : f(c[1])][b[2]::4][:]"), Some(vec![Known(4), Known(1)]));
        assert_eq!(steps("([3][4])p[0:2:1 + 1]"), Some(vec![Unknown]));
        assert_eq!(steps("a[Grid::first][0:2:2]"), None);
        assert_eq!(steps("a]"), None);
    }
}
