"""Reads the manual's contents from docs/index.md, so that the forge and the site share one list."""

import re
from dataclasses import dataclass

_HEADING = re.compile(r"(#{2,3}) (.+)")
_ITEM = re.compile(r"- \[(.+?)\]\(([^)#]+\.md)\)")


@dataclass(frozen=True)
class Item:
    headings: tuple[str, ...]  # the outermost first
    title: str
    link: str  # from docs/


def read(index: str) -> list[Item]:
    items = []
    headings: tuple[str, ...] = ()
    for line in index.splitlines():
        if heading := _HEADING.fullmatch(line):
            depth = len(heading[1]) - 2
            headings = (*headings[:depth], heading[2])
        elif item := _ITEM.match(line):
            items.append(Item(headings, item[1], item[2]))
    return items
