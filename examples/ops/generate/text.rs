//! From a prompt to tokens, and from tokens back to text.

use std::io::Write;

use tokenizers::Tokenizer;

use crate::Result;

/// The marks around a turn in ChatML.
const START: &str = "<|im_start|>";
const END: &str = "<|im_end|>";

pub struct Text {
    tokenizer: Tokenizer,
    /// For an instruct model, what comes before the user's turn.
    opening: Option<String>,
}

impl Text {
    pub fn parse_tokenizer(bytes: &[u8]) -> Result<Tokenizer> {
        let mut tokenizer = Tokenizer::from_bytes(bytes).map_err(plain)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(plain)?;
        Ok(tokenizer)
    }

    /// A chat template is a Jinja program. This only recognises ChatML in it, and a system turn that it
    /// spells out.
    pub fn new(tokenizer: Tokenizer, template: Option<&str>) -> Self {
        let opening = template.filter(|it| it.contains(START)).map(|template| {
            let turns = template.split(START).filter_map(|rest| Some(rest.split_once(END)?.0));
            let mut fixed = turns.filter(|it| it.starts_with("system\n") && !it.contains("' +"));
            fixed.next().map_or(String::new(), |turn| format!("{START}{turn}{END}\n"))
        });
        if template.is_some() && opening.is_none() {
            eprintln!("The model's chat format is not ChatML, so it gets the prompt as it is.");
        }
        Self { tokenizer, opening }
    }

    pub fn encode(&self, prompt: &str) -> Result<Vec<u32>> {
        let encoding = match &self.opening {
            Some(opening) => {
                let chat = format!("{opening}{START}user\n{prompt}{END}\n{START}assistant\n");
                self.tokenizer.encode(chat, false)
            }
            None => self.tokenizer.encode(prompt, true),
        };
        Ok(encoding.map_err(plain)?.get_ids().to_vec())
    }

    /// Writes the text of `tokens` as they come. A token may end inside a character, which then
    /// waits for the next.
    pub fn write(
        &self,
        prompt: &[u32],
        tokens: impl Iterator<Item = warpline::Result<u32>>,
        out: &mut impl Write,
    ) -> Result<()> {
        let decode = |tokens: &[u32]| self.tokenizer.decode(tokens, false).map_err(plain);
        // Some decoders drop a first token's space, so what is written last stays before the new.
        let mut recent = prompt[prompt.len().saturating_sub(1)..].to_vec();
        let mut written = recent.len();
        let mut tokens = tokens.fuse();
        loop {
            let token = tokens.next().transpose()?;
            recent.extend(token);
            let (old, all) = (decode(&recent[..written])?, decode(&recent)?);
            if token.is_none() || !all.ends_with(char::REPLACEMENT_CHARACTER) {
                out.write_all(all.get(old.len()..).unwrap_or_default().as_bytes())?;
                out.flush()?;
                recent.drain(..written);
                written = recent.len();
            }
            if token.is_none() {
                return Ok(writeln!(out)?);
            }
        }
    }
}

fn plain(error: tokenizers::Error) -> Box<dyn std::error::Error> {
    error
}
