//! Reads a query.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::fmt;
use std::net::Ipv6Addr;
use std::sync::LazyLock;

use ipnet::Ipv6Net;
use jiff::Timestamp;
use regex::{Regex, RegexSet};

use super::glob::{Glob, Unit};
use super::{Expression, FieldPath, Number, Step, Test, values};
use crate::search::{MAX_QUERY_DEPTH, MAX_QUERY_LEN};

/// Each step of a path is a bit in a set.
const MAX_STEPS: usize = 63;
const MAX_PATHS: usize = 1000;
/// How many characters an error shows on each side of its place.
const SHOWN: usize = 40;

/// Values that other query languages give a meaning, and what to write for each.
const ADVICE: [(&str, &str); 6] = [
    (r"\A[\u{201c}\u{201d}\u{2018}]", "use straight double quotes"),
    (r"\A[!-][A-Za-z]|\A![0-9]", "write `NOT key: value`"),
    (r"\A[A-Za-z0-9]+(\|[A-Za-z0-9]+)+\z|\A[1-5][0-9][0-9](,[1-5][0-9][0-9])+\z", "write `key: (one OR other)`"),
    (r"\A[0-9]+\.\.[0-9]+\z", "write a range as `key >= 400 AND key <= 499`"),
    (
        r"\A/[ -~]*\.[*+][ -~]*/\z|[A-Za-z]~[0-9]?\z",
        "use the wildcards * and ?, or `logbale grep` for a regular expression",
    ),
    (r"\A[0-9]+(\.[0-9]+){2,3}/[0-9]+\z", "write a range of addresses as 10.0.0.0/8"),
];
static HABITS: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(ADVICE.map(|(pattern, _)| pattern)).expect("the patterns are valid"));

/// Lucene's `[500 TO 599]`.
static RANGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\A[\[{][!-~]+ +(?i:to) +[!-~]+[\]}]").expect("the pattern is valid"));

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub cause: String,
    /// How many characters come before the place.
    pub column: usize,
    query: String,
}

impl std::error::Error for SyntaxError {}

impl fmt::Display for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.query.chars().skip(self.column.saturating_sub(SHOWN)).take(2 * SHOWN);
        let shown: String = shown.map(|character| if character.is_control() { ' ' } else { character }).collect();
        write!(
            formatter,
            "{}, at character {}\n  {shown}\n  {:>3$}",
            self.cause,
            self.column + 1,
            "^",
            self.column.min(SHOWN) + 1
        )
    }
}

type Result<T> = std::result::Result<T, SyntaxError>;

struct Parser<'a> {
    text: &'a str,
    at: usize,
    depth: u32,
    ignore_case: bool,
    now: Timestamp,
}

/// A key or a value, and where it starts.
struct Word {
    units: Vec<Unit>,
    at: usize,
}

/// What a group's terms are about.
#[derive(Clone, Copy)]
enum Within<'a> {
    /// Fields below this path.
    Fields(&'a FieldPath),
    /// Values of this path.
    Values(&'a FieldPath),
}

pub fn query(text: &str, ignore_case: bool, now: Timestamp) -> Result<Expression> {
    let mut parser = Parser { text, at: 0, depth: 0, ignore_case, now };
    if text.len() > MAX_QUERY_LEN {
        return Err(
            parser.error_at(text.floor_char_boundary(MAX_QUERY_LEN), format!("a query may have {MAX_QUERY_LEN} bytes"))
        );
    }
    let expression = parser.any(Within::Fields(&FieldPath::default()))?;
    parser.close("")?;
    Ok(expression)
}

/// The whole of `text` is the path, so it needs no quotes.
pub fn path(text: &str) -> Result<FieldPath> {
    let mut parser = Parser { text, at: 0, depth: 0, ignore_case: false, now: Timestamp::UNIX_EPOCH };
    let units = parser.units(|_| false)?;
    parser.path(&FieldPath::default(), &Word { units, at: 0 })
}

pub fn paths(text: &str) -> Result<Vec<(String, FieldPath)>> {
    let (mut parser, mut paths) =
        (Parser { text, at: 0, depth: 0, ignore_case: false, now: Timestamp::UNIX_EPOCH }, Vec::new());
    loop {
        parser.rest();
        let (at, mut units) = (parser.at, parser.units(|character| character == ',')?);
        while units.pop_if(|unit| *unit == Unit::Character(' ') && !text[..parser.at].ends_with("\\ ")).is_some() {}
        if units.is_empty() || paths.len() == MAX_PATHS {
            return Err(parser.error_at(at, format!("expected from 1 to {MAX_PATHS} keys, with commas between them")));
        }
        let spell = |unit: &Unit| match *unit {
            Unit::Character(character) => character,
            Unit::AnyRun => '*',
            Unit::AnyOne => '?',
        };
        paths.push((units.iter().map(spell).collect(), parser.path(&FieldPath::default(), &Word { units, at })?));
        if !parser.take(",") {
            return Ok(paths);
        }
    }
}

fn ends_word(character: char) -> bool {
    character.is_whitespace() || "():<>{}\"".contains(character)
}

impl Parser<'_> {
    fn error_at(&self, at: usize, cause: impl Into<String>) -> SyntaxError {
        SyntaxError { cause: cause.into(), column: self.text[..at].chars().count(), query: self.text.to_owned() }
    }

    /// What is left, after any space.
    fn rest(&mut self) -> &str {
        self.at = self.text.len() - self.text[self.at..].trim_start().len();
        &self.text[self.at..]
    }

    fn take(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn is_at_keyword(&mut self, keyword: &str) -> bool {
        self.rest().split_at_checked(keyword.len()).is_some_and(|(word, after)| {
            word.eq_ignore_ascii_case(keyword) && after.chars().next().is_none_or(|next| next != ':' && ends_word(next))
        })
    }

    fn take_keyword(&mut self, keyword: &str) -> bool {
        let found = self.is_at_keyword(keyword);
        self.at += if found { keyword.len() } else { 0 };
        found
    }

    /// Takes what ends a group. The query's own end is `""`.
    fn close(&mut self, closer: &str) -> Result<()> {
        if if closer.is_empty() { self.rest().is_empty() } else { self.take(closer) } {
            return Ok(());
        }
        let cause = match self.rest().chars().next() {
            None => format!("expected `{closer}`"),
            Some(stray @ (')' | '}')) => format!("this `{stray}` closes nothing"),
            Some('!' | '=') => "write `key: value`, or `NOT key: value`".to_owned(),
            Some('&' | '|') => "write AND or OR".to_owned(),
            Some('-' | '+') => "write AND NOT or AND; or put quotes around a value that has spaces".to_owned(),
            Some(_) => "expected AND or OR; put quotes around a value that has spaces or any of ():<>{}".to_owned(),
        };
        Err(self.error_at(self.at, cause))
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Result<Expression>) -> Result<Expression> {
        if self.depth == MAX_QUERY_DEPTH {
            return Err(self.error_at(self.at, format!("a query may nest {MAX_QUERY_DEPTH} deep")));
        }
        self.depth += 1;
        let expression = parse(self);
        self.depth -= 1;
        expression
    }

    fn group(&mut self, within: Within<'_>, closer: &str) -> Result<Expression> {
        let expression = self.nested(|parser| parser.any(within))?;
        self.close(closer).map(|()| expression)
    }

    fn any(&mut self, within: Within<'_>) -> Result<Expression> {
        self.joined_by("or", |parser| parser.joined_by("and", |parser| parser.term(within)).map(Expression::All))
            .map(Expression::Any)
    }

    fn joined_by(
        &mut self,
        keyword: &str,
        mut part: impl FnMut(&mut Self) -> Result<Expression>,
    ) -> Result<Vec<Expression>> {
        let mut parts = vec![part(self)?];
        while self.take_keyword(keyword) {
            parts.push(part(self)?);
        }
        Ok(parts)
    }

    fn term(&mut self, within: Within<'_>) -> Result<Expression> {
        if self.take_keyword("not") {
            return Ok(Expression::Not(self.nested(|parser| parser.term(within))?.into()));
        }
        if self.take("(") {
            return self.group(within, ")");
        }
        let (word, parent) = match (self.word()?, within) {
            (word, Within::Values(path)) => {
                let (len, phrase) = (word.units.len(), self.phrase(word)?);
                if phrase.units.len() > len {
                    return Err(
                        self.error_at(phrase.at, "write OR between values, or put quotes around one that has spaces")
                    );
                }
                return self.equals(path.clone(), &phrase);
            }
            (word, Within::Fields(parent)) => (word, parent),
        };
        if let Some(comparison) = self.comparison(parent, &word)? {
            return Ok(comparison);
        }
        if !self.take(":") {
            if self.is_bare(&word) && word.units.contains(&Unit::Character('=')) && !word.units.contains(&Unit::AnyRun)
            {
                return Err(self.error_at(word.at, "write `key: value`, or put quotes around a value that has `=`"));
            }
            let (anywhere, phrase) =
                (self.path(parent, &Word { units: vec![Unit::AnyRun], at: word.at })?, self.phrase(word)?);
            return self.equals(anywhere, &phrase);
        }
        if self.text[word.at..].starts_with(['-', '!']) {
            return Err(self.error_at(word.at, "write NOT, or put quotes around a key that starts with this"));
        }
        if let Some(comparison) = self.comparison(parent, &word)? {
            return Ok(comparison);
        }
        let path = self.path(parent, &word)?;
        if self.rest().starts_with(['[', '{']) && RANGE.is_match(self.rest()) {
            return Err(self.error_at(self.at, "write a range as `key >= 500 AND key <= 599`"));
        }
        if self.text[word.at..].starts_with("_exists_:") {
            return self.word().and_then(|key| Ok(Expression::Field(self.path(parent, &key)?, Test::Exists)));
        }
        if self.take("(") {
            self.group(Within::Values(&path), ")")
        } else if self.take("{") {
            self.group(Within::Fields(&path), "}").map(|inner| Expression::Within(path.clone(), inner.into()))
        } else {
            self.word().and_then(|first| self.phrase(first)).and_then(|value| self.equals(path, &value))
        }
    }

    /// The comparison of `key` that comes next, if one does.
    fn comparison(&mut self, parent: &FieldPath, key: &Word) -> Result<Option<Expression>> {
        let comparisons = [("<=", [Less, Equal]), (">=", [Greater, Equal]), ("<", [Less; 2]), (">", [Greater; 2])];
        let Some((sign, orders)) = comparisons.into_iter().find(|(sign, _)| self.take(sign)) else { return Ok(None) };
        let (path, mut bound) = (self.path(parent, key)?, self.word()?);
        // A time needs no quotes for its colons.
        if self.is_bare(&bound) {
            bound.units.extend(self.units(|next| next != ':' && ends_word(next))?);
        }
        let text = self.glob(&bound.units, bound.at, false)?;
        let number = Number::parse(text.text()).map(|number| Test::Compares(number, orders));
        let time =
            || Some(Test::ComparesTime(values::time(text.exact()?, matches!(sign, "<=" | ">"), self.now)?, orders));
        let wrong =
            || self.error_at(bound.at, "expected a number, or a time such as \"2026-01-02T03:04:05Z\" or now-2h");
        Ok(Some(Expression::Field(path, number.or_else(time).ok_or_else(wrong)?)))
    }

    /// A bare word goes on through those that follow it, up to one that could be meant as something else.
    fn phrase(&mut self, mut first: Word) -> Result<Word> {
        while self.is_bare(&first) {
            let end = self.text[..self.at].trim_end().len();
            let is_sign = self.rest().chars().next().is_none_or(|next| ends_word(next) || "&|!=+".contains(next));
            let is_negation =
                self.rest().strip_prefix('-').is_some_and(|rest| rest.starts_with(|next: char| !next.is_whitespace()));
            if is_sign || is_negation || ["and", "or", "not"].iter().any(|keyword| self.is_at_keyword(keyword)) {
                break;
            }
            let (start, units) = (self.at, self.units(ends_word)?);
            let after = self.at;
            if self.rest().starts_with([':', '<', '>']) {
                self.at = start;
                break;
            }
            self.at = after;
            first.units.extend(self.text[end..start].chars().map(Unit::Character).chain(units));
        }
        Ok(first)
    }

    fn is_bare(&self, word: &Word) -> bool {
        !self.text[word.at..].starts_with('"')
    }

    fn equals(&self, path: FieldPath, value: &Word) -> Result<Expression> {
        if value.units == [Unit::AnyRun] {
            return Ok(Expression::Field(path, Test::Exists));
        }
        let glob = self.glob(&value.units, value.at, self.ignore_case)?;
        let text = String::from_utf8_lossy(glob.text()).into_owned();
        // An address of version 6 has many spellings.
        if let Some(range) = text.parse().ok().or_else(|| Some(Ipv6Net::from(text.parse::<Ipv6Addr>().ok()?).into())) {
            return Ok(Expression::Field(path, Test::InRange(glob, range)));
        }
        let spelled = self.text[value.at..self.at].trim_end();
        if self.is_bare(value)
            && path.names_a_key()
            && !spelled.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && let Some(habit) = HABITS.matches(spelled).iter().next()
        {
            return Err(self.error_at(
                value.at,
                format!("{}; or put quotes around the value if it is meant as it stands", ADVICE[habit].1),
            ));
        }
        let is_time = path.names_a_key() && matches!(text.as_bytes(), [_, _, _, _, b'-', ..]);
        let span = values::time(&text, false, self.now).zip(values::time(&text, true, self.now)).filter(|_| is_time);
        let equals = Expression::Field(path.clone(), Test::Equals(glob, Number::parse(text.as_bytes())));
        let Some((first, last)) = span else { return Ok(equals) };
        let bounds = [(first, Greater), (last, Less)]
            .map(|(bound, side)| Expression::Field(path.clone(), Test::ComparesTime(bound, [side, Equal])));
        Ok(Expression::Any(vec![equals, Expression::All(bounds.into())]))
    }

    fn glob(&self, units: &[Unit], at: usize, ignore_case: bool) -> Result<Glob> {
        Glob::new(units, ignore_case).map_err(|_| self.error_at(at, "this has too many wildcards"))
    }

    fn path(&self, parent: &FieldPath, key: &Word) -> Result<FieldPath> {
        let mut steps = parent.0.clone();
        for units in key.units.split(|&unit| unit == Unit::Character('.')) {
            if steps.len() == MAX_STEPS {
                return Err(self.error_at(key.at, format!("a path may have {MAX_STEPS} keys")));
            }
            steps.push(if units == [Unit::AnyRun] {
                Step::AnyDepth
            } else {
                Step::Key(self.glob(units, key.at, false)?)
            });
        }
        Ok(FieldPath(steps))
    }

    fn word(&mut self) -> Result<Word> {
        let is_keyword = self.is_at_keyword("and") || self.is_at_keyword("or") || self.is_at_keyword("not");
        let at = self.at;
        if self.text[at..].starts_with('\'') {
            return Err(self.error_at(at, "only double quotes quote"));
        }
        if self.take("\"") {
            let units = self.units(|character| character == '"')?;
            return if self.take("\"") {
                Ok(Word { units, at })
            } else {
                Err(self.error_at(at, "this quote is never closed"))
            };
        }
        let units = self.units(ends_word)?;
        if units.is_empty() || is_keyword {
            Err(self.error_at(at, "expected a key or a value"))
        } else {
            Ok(Word { units, at })
        }
    }

    fn units(&mut self, ends: impl Fn(char) -> bool) -> Result<Vec<Unit>> {
        let mut units = Vec::new();
        while let Some(character) = self.text[self.at..].chars().next().filter(|&character| !ends(character)) {
            self.at += character.len_utf8();
            units.push(match character {
                '*' => Unit::AnyRun,
                '?' => Unit::AnyOne,
                '\\' => Unit::Character(self.escaped()?),
                _ => Unit::Character(character),
            });
        }
        Ok(units)
    }

    /// The character that a backslash and what follows it stand for.
    fn escaped(&mut self) -> Result<char> {
        let (start, rest) = (self.at - 1, &self.text[self.at..]);
        let (character, len) = match rest.chars().next() {
            Some(letter) if letter.is_ascii_alphanumeric() => {
                // JSON's own escapes, the longest being a pair of surrogates.
                let as_json = |len: usize| {
                    serde_json::from_str::<char>(&format!("\"\\{}\"", rest.get(..len)?))
                        .ok()
                        .map(|character| (character, len))
                };
                [1, 5, 11]
                    .into_iter()
                    .find_map(as_json)
                    .ok_or_else(|| self.error_at(start, "this is no escape; write `\\\\` for a backslash"))?
            }
            Some(other) => (other, other.len_utf8()),
            None => return Err(self.error_at(start, "nothing follows this backslash")),
        };
        self.at += len;
        Ok(character)
    }
}
