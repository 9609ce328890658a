"""The part of GraphBuilder that the registry defines. The stub beside it spells the methods out."""

from luci_interp.builder.methods import derived_methods

OperatorMethods = type("OperatorMethods", (), derived_methods())
