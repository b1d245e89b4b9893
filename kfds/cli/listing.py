"""`kfds list`."""

from kfds.common.text import columns, option_name


def list_everything() -> None:
    """List the recipes and the selection methods."""
    from kfds.selection.registry import METHODS, method_class
    from kfds.sources.recipe import built_in, load_built_in

    rows = [("RECIPE", "DATASET", "CLIPS", "CLASSES")]
    for recipe in map(load_built_in, built_in()):
        clips = f"{recipe.clips:,}" if recipe.clips else ""
        rows.append((recipe.name, recipe.title, clips, str(len(recipe.classes) or "")))
    rows += [
        ("TABLE...", "Your own CSV, JSON, Parquet, xlsx, list or subtitles", "", ""),
        ("FILE.toml", "Your own recipe", "", ""),
    ]
    print(columns(rows), "\nMETHODS", sep="\n")
    for name in METHODS:
        method = method_class(name)()
        default = method.default_budget
        budgets = [
            option_name(kind) + (f" (default {default.value:g})" if kind == default.kind else "")
            for kind in method.budgets
        ]
        params = ", ".join(f"{param}={value}" for param, value in method.params().items())
        print(f"{name}: {method.summary}")
        print(f"    budgets: {', '.join(budgets) or 'none'}; parameters: {params or 'none'}")
    print("module:function: your own\n    budgets: --ratio, --frames (default 16)")
