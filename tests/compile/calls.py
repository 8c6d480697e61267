"""Reduces C++, ours or ptoas's, to the library calls and intrinsics that it makes, with names and aliases resolved."""

import re

CALL = re.compile(
    r"(?:^|= )((?:pto::comm::)?(?:[A-Z][A-Z0-9_]{2,}|BuildAsyncSession)|pipe_barrier|(?:set|wait)_(?:flag|intra_block)"
    r"|wait_flag_dev|ffts_cross_core_sync|(?:get|rls)_buf|dcci|dsb|set_ffts_base_addr|set_mask_norm|set_vector_mask)"
    r"(<.*>)?\((.*)\);$"
)
DECLARATION = re.compile(r"^(?:const )?(.*?[\w>*]) (\w+)(?: = (.*)|\(.*\))?;$")
# How tiles and views are set up is each compiler's own affair.
SKIPPED = ("TASSIGN", "PTOAS__GLOBAL_TENSOR_DATA", "PTOAS__INIT_CONVTILE_CONFIG")
SPELLINGS = {
    "PTOAS__DCCI_SINGLE_CACHE_LINE": "dcci(_,cache_line_t::SINGLE_CACHE_LINE)",
    "dcci(_,cache_line_t::ENTIRE_DATA_CACHE)": "dcci(0,cache_line_t::ENTIRE_DATA_CACHE)",
}


def split_arguments(text):
    parts, depth = [""], 0
    for char in text:
        depth += (char in "(<{") - (char in ")>}")
        if char == "," and not depth:
            parts.append("")
        else:
            parts[-1] += char
    return [part.strip() for part in parts if part.strip()]


class Scope:
    """What each name of one function stands for: a tile's or view's type, an integer, or `_` for anything else."""

    def __init__(self, heading):
        self.aliases = {}
        self.meanings = {}
        for parameter in split_arguments(heading[heading.index("(") + 1 : heading.rindex(")")]):
            self.declare(parameter + ";")

    def expanded(self, text):
        return re.sub(r"\w+", lambda word: self.aliases.get(word[0], word[0]), text)

    def declare(self, line):
        if alias := re.match(r"using (\w+) = (.*);", line):
            self.aliases[alias[1]] = alias[2]
        elif found := DECLARATION.match(line):
            type, name, value = self.expanded(found[1]).rstrip("*"), found[2], found[3]
            described = type.startswith(("Tile<", "ConvTile<", "GlobalTensor<"))
            self.meanings[name] = type if described else self.argument(value or name)

    def argument(self, text):
        text = re.sub(r"^\([\w *]+\) ?(?=.)|^&|^static_cast<\w+>\((\w+)\)$", r"\1", text)
        if message := re.fullmatch(r"getFFTSMsg\((\w+), (.*)\)", text):
            return f"getFFTSMsg({message[1]},{self.argument(message[2])})"
        if number := re.fullmatch(r"(?:int32_t\{)?(-?\d+)[u}]?", text):
            return number[1]
        if text == "UINT32_MAX":
            return str(2**32 - 1)
        if re.fullmatch(r"\w+::[\w:]+|PIPE_\w+|EVENT_ID\d|DSB_\w+|true|false", text):
            return text
        return self.meanings.get(text, "_")


def calls_by_function(cpp):
    functions, scope, calls = {}, None, None
    for line in cpp.splitlines():
        if line[:1] not in " #" and (heading := re.search(r"AICORE (?!inline).*?(\w+)\(.*\) \{$", line)):
            scope, calls = Scope(line), functions.setdefault(heading[1], [])
        elif line.startswith("}"):
            scope = None
        elif scope:
            line = line.strip()
            call = CALL.search(line)
            if line.startswith(("#if", "if (get_subblockid()")):
                calls.append(line)
            elif call and call[1] not in SKIPPED:
                arguments = ",".join(scope.argument(text) for text in split_arguments(call[3]))
                text = f"{call[1]}{scope.expanded(call[2] or '')}({arguments})".replace(" ", "")
                calls.append(SPELLINGS.get(call[1]) or SPELLINGS.get(text, text).replace("pto::", ""))
            scope.declare(line)
    return functions
