"""Lua as it would run without the linker."""


def with_plain_require(modules, script):
    """One chunk with these modules' sources, by name, and a `require` that works as Lua's own."""
    loaders = "".join(f"loaders['{name}'] = function() {source}\nend\n" for name, source in modules.items())
    return f"""
        local loaders, loaded = {{}}, {{}}
        local function require(name)
          loaded[name] = loaded[name] or loaders[name]()
          return loaded[name]
        end
        {loaders}{script}"""
