"""Whether a chat template takes a message's content as a list of parts, as vLLM tells from its source.

It does if it loops over the content. These are the three forms that vLLM recognises:

    {% for part in message.content %}     where `message` is the variable of a loop over the messages
    {% for part in content %}             outside a macro
    {% for part in given %}               inside a macro that is called with `message.content` as `given`
"""

from collections.abc import Iterator

from jinja2 import nodes


def loops_over_content(template: nodes.Template) -> bool:
    loops, lists = list(template.find_all(nodes.For)), _names_of_messages(template)
    contents = {f"{_name(loop.target)}.content" for loop in loops if _source(loop.iter) in lists}
    names = {id(loop): {"content"} for loop in loops}  # that stand for the content in each loop
    for macro in template.find_all(nodes.Macro):
        parameters = {name for name, value in _arguments(macro, template) if _source(value) in contents}
        names |= {id(loop): parameters for loop in macro.find_all(nodes.For)}
    return any(_source(loop.iter) in contents or _name(loop.iter) in names[id(loop)] for loop in loops)


def _names_of_messages(template: nodes.Template) -> set[str]:
    """`messages`, and every name that is given it or a part of it."""
    names, assigned = {"messages"}, list(_assignments(template))
    while more := {name for name, source in assigned if source in names} - names - {""}:
        names |= more
    return names


def _assignments(template: nodes.Template) -> Iterator[tuple[str, str]]:
    for assignment in template.find_all(nodes.Assign):
        target, value = _name(assignment.target), assignment.node
        yield target, _source(value)
        if isinstance(value, nodes.Call) and _name(value.node) == "namespace":
            yield from ((f"{target}.{field.key}", _source(field.value)) for field in value.kwargs)


def _arguments(macro: nodes.Macro, template: nodes.Template) -> Iterator[tuple[str, nodes.Expr]]:
    """Each value that the macro is called with, beside its parameter's name."""
    for call in template.find_all(nodes.Call):
        if _name(call.node) == macro.name:
            yield from zip(map(_name, macro.args), call.args, strict=False)
            yield from ((keyword.key, keyword.value) for keyword in call.kwargs)


def _source(node: nodes.Node | None) -> str:
    """The name that an expression filters, tests or slices: `messages` for `messages[1:] | list`."""
    match node:
        case nodes.Filter() | nodes.Test() | nodes.Getitem(arg=nodes.Slice()):
            return _source(node.node)
    return _name(node)


def _name(node: nodes.Node | None) -> str:
    """A variable's dotted name, or "" for any other expression."""
    match node:
        case nodes.Name():
            return node.name
        case nodes.NSRef():
            return f"{node.name}.{node.attr}"
        case nodes.Getattr(attr=field) | nodes.Getitem(arg=nodes.Const(value="content" as field)):
            return f"{_name(node.node)}.{field}"
    return ""
