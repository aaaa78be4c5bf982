"""Slicer's ``qt`` module, played by PyQt5 behind a proxy that keeps to PythonQt's rules or is stricter.

A property hides the getter of its name. Unknown attributes, keyword arguments, unknown signals and values that are
not plain are all errors. ``test_strict_qt.py`` holds it to what was observed on PythonQt.
"""

import inspect
import types

from PyQt5 import QtCore, QtGui, QtWidgets, sip

slot_errors = []
"""PythonQt prints an exception in a slot and goes on, so tests must look here."""


class Proxy:
    """A Qt object as PythonQt shows it."""

    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def __getattr__(self, name):
        if _property(self._target, name):
            return wrap(self._target.property(name))
        value = getattr(self._target, {"exec": "exec_"}.get(name, name))
        if isinstance(value, QtCore.pyqtBoundSignal) or name.startswith("_"):
            raise AttributeError(f'Write connect("{name}(types)", slot)')
        return strict(value) if callable(value) else wrap(value)

    def __setattr__(self, name, value):
        found = _property(self._target, name)
        if not found or not found.isWritable():
            raise AttributeError(f"{type(self._target).__name__} has no property {name} that can be set")
        exact = {"bool": bool, "int": int, "QString": str, "double": int | float}.get(found.typeName(), object)
        if not isinstance(value, exact) or not self._target.setProperty(name, plain(value)):
            raise TypeError(f"{name} takes {found.typeName()}, not {value!r}")

    def __bytes__(self):
        raise TypeError("Use data()")

    def connect(self, signature, slot):
        target, (name, _, kinds) = self._target, signature.rstrip(")").partition("(")
        if target.metaObject().indexOfSignal(signature) < 0 and signature not in getattr(target, "_signatures", ()):
            raise AttributeError(f"{type(target).__name__} has no signal {signature}")
        count = len(kinds.split(",")) if kinds else 0
        if hasattr(slot, "__code__") and not slot.__code__.co_flags & inspect.CO_VARARGS:
            count = min(count, slot.__code__.co_argcount - inspect.ismethod(slot))

        def call(*arguments):
            try:
                slot(*map(wrap, arguments[:count]))
            except Exception as error:
                slot_errors.append(error)

        getattr(target, name).connect(call)
        return True


class Class:
    """A Qt class as PythonQt shows it."""

    def __init__(self, target):
        self._target = target

    def __call__(self, *arguments, **keywords):
        return strict(self._target)(*arguments, **keywords)

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return strict(value) if callable(value) else value


def strict(function):
    def call(*arguments, **keywords):
        if keywords:
            raise ValueError("PythonQt takes no keyword arguments")
        return wrap(function(*map(plain, arguments)))

    return call


def wrap(value):
    return Proxy(value) if isinstance(value, sip.simplewrapper) and not hasattr(value, "__int__") else value


def plain(value):
    """What PyQt gets for a value. PythonQt coerces others, such as numpy's, in ways that are easy to get wrong."""
    if isinstance(value, Proxy):
        return value._target
    if type(value) is list:
        return [plain(each) for each in value]
    qt_enum = type(value).__module__.startswith("PyQt5")
    if value is None or type(value) in (bool, int, float, str) or qt_enum or hasattr(value, "GetClassName"):
        return value
    raise TypeError(f"Give Qt a plain value, not a {type(value).__name__}")


def _property(target, name):
    if isinstance(target, QtCore.QObject) and (index := target.metaObject().indexOfProperty(name)) >= 0:
        return target.metaObject().property(index)
    return None


def _find(name):
    for module in QtWidgets, QtGui, QtCore:
        if name.startswith("Q") and hasattr(module, name):
            return Class(getattr(module, name))
    raise AttributeError(f"qt has no {name}")


qt = types.ModuleType("qt")
qt.__getattr__ = _find
