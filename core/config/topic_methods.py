"""The registry of topic methods.

To add a method, subclass `TopicMethod` in a new file of `core/topics/methods/` and add one line to
`METHOD_DECLARATIONS`. Classes are named by strings because this module is imported before the app's first frame, and
must not import NumPy or numba.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class MethodDeclaration:
    """What is known about a topic method without importing it.

    Attributes:
        name: The value of `--method`, in lower case. It is stored with each run.
        title: The name that screens and reports show.
        entry_point: The `TopicMethod` class, as "module:Class".
        option_names: The method-specific fields of `FitOptions` that it reads. They are reset for other methods.
        needs_extra: Whether it needs the packages of the `bert` extra.
    """

    name: str
    title: str
    entry_point: str
    option_names: tuple[str, ...] = ()
    needs_extra: bool = False


METHOD_DECLARATIONS = [
    MethodDeclaration("rolling", "Rolling-ONMF", "topictide.core.topics.methods.rolling:RollingOnmf", ("continuity",)),
    MethodDeclaration("sliding", "Sliding-ONMF", "topictide.core.topics.methods.sliding:SlidingOnmf", ("window",)),
    MethodDeclaration("lda", "LDA", "topictide.core.topics.methods.lda:Lda"),
    MethodDeclaration("bert-lda", "BERT-LDA", "topictide.core.topics.methods.bert_lda:BertLda", needs_extra=True),
]


def get_method_declaration(name: str) -> MethodDeclaration:
    return {declaration.name: declaration for declaration in METHOD_DECLARATIONS}[name]
