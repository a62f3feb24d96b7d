"""The actions that generated workflows use, each pinned by commit."""

from lockstep_runtime.plan import ForgeKind

# setup-uv checks a download only against the checksums that its own commit holds. This is the last of those.
UV_VERSION = "0.12.4"

_CHECKOUT = "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1"
_SETUP_UV = "astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1"
# On Forgejo a short name resolves wherever the site's administrator points it, so these are addresses.
_MIRROR = "https://data.forgejo.org"

ACTIONS: dict[ForgeKind, dict[str, str]] = {
    "github": {
        "checkout": _CHECKOUT,
        "uv": _SETUP_UV,
        "upload": "actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0",
        "download": "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1",
        "app": "actions/create-github-app-token@1b10c78c7865c340bc4f6099eb2f838309f1e8c3 # v3.1.1",
    },
    "forgejo": {
        "checkout": f"{_MIRROR}/{_CHECKOUT}",
        "uv": f"https://github.com/{_SETUP_UV}",
        # From v4 on, these two refuse any server but github.com.
        "upload": f"{_MIRROR}/actions/upload-artifact@a8a3f3ad30e3422c9c7b888a15615d19a852ae32 # v3.1.3",
        "download": f"{_MIRROR}/actions/download-artifact@9bc31d5ccc31df68ecc42ccf4149144866c47d8a # v3.0.2",
    },
}
