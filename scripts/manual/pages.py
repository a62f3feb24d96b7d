"""The list of generated pages."""

from pathlib import Path

from manual import commands, errors, keys_page

REFERENCE = Path(__file__).parents[2] / "docs" / "reference"


def generated() -> dict[Path, str]:
    """Return the text that each generated page should have."""
    commands_page = REFERENCE / "commands.md"
    return {
        commands_page: commands.render(commands_page.read_text(encoding="utf-8")),
        REFERENCE / "keys.md": keys_page.render(),
        REFERENCE / "troubleshooting.md": errors.render(),
    }
