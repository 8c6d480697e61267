"""simpler's `kernel_entry(int64_t* args)`, which gets a descriptor for each tensor and then the scalars.

An entry with plain parameters is put around it. clang then folds `args` and the descriptors away.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ptolab.cpp.sources import simpler_header
from ptolab.ops.lifted import DescriptorField

KERNEL_ENTRY = "kernel_entry"
TASK_ENTRY = "__ptolab_task"
ORCHESTRATION_ENTRY = "__ptolab_orchestration"
_MAX_RANK = 5
_SLOTS = 50  # of `args`


class TaskSignature(NamedTuple):
    tensors: int
    scalars: int

    @classmethod
    def read(cls, code: str) -> TaskSignature:
        """For a kernel that is launched by itself: as far as it indexes `args` with numbers."""
        slots = [int(slot) for slot in re.findall(r"\bargs\s*\[\s*(\d{1,2})\s*\]", code) if int(slot) < _SLOTS - 2]
        described = map(int, re.findall(r"Tensor\s*\*\s*[>)]\s*\(?\s*args\s*\[\s*(\d{1,2})\s*\]", code))
        tensors = max(described, default=-1) + 1
        return cls(tensors, max(max(slots, default=-1) + 1 - tensors, 0))

    def fields(self) -> Iterator[DescriptorField]:
        """The parameters that follow the tensors and the scalars."""
        for tensor in range(self.tensors):
            yield from (DescriptorField(tensor, field) for field in ("size", "ndims"))
            for field in ("shapes", "strides"):
                yield from (DescriptorField(tensor, field, axis) for axis in range(_MAX_RANK))

    def names(self, code: str) -> list[str]:
        """Of the tensors and the scalars: the variable that each is first read into, if that is a name of its own."""
        names: list[str] = []
        for slot in range(self.tensors + self.scalars):
            found = re.search(rf"(\w+?)(?:_tensor|_t)?\s*=[^;=]*\bargs\s*\[\s*{slot}\s*\]", code)
            names.append(found[1] if found and found[1] not in names else f"arg{slot}")
        return names

    def entry_text(self) -> str:
        tensors, scalars, per_tensor = range(self.tensors), range(self.scalars), 2 + 2 * _MAX_RANK
        parameters = [*(f"void* t{n}" for n in tensors), *(f"int64_t s{n}" for n in scalars)]
        parameters += [f"{'uint64_t' if f.field == 'size' else 'uint32_t'} f{n}" for n, f in enumerate(self.fields())]
        # A kernel that takes no tensor need not have included their type.
        lines = ["namespace __ptolab {", simpler_header("tensor.h"), "}"]
        lines += [f"void {TASK_ENTRY}({', '.join(parameters)}) {{", f"int64_t args[{_SLOTS}];"]
        for tensor in tensors:
            size, *others = (f"f{tensor * per_tensor + n}" for n in range(per_tensor))
            lines.append(
                f"__ptolab::ChipTensor d{tensor} = {{{{(uint64_t)t{tensor}, {size}}}, 0, {', '.join(others)}}};"
            )
            lines.append(f"args[{tensor}] = (int64_t)&d{tensor};")
        lines += [f"args[{self.tensors + n}] = s{n};" for n in scalars]
        return "\n".join([*lines, f"{KERNEL_ENTRY}(args); }}"])
