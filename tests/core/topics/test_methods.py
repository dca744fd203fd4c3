import json
import os
import subprocess
import sys

import pytest

from topictide.core.config.run_options import FitOptions
from topictide.core.config.topic_methods import METHOD_DECLARATIONS
from topictide.core.topics.methods.base import create_topic_method

# The one new file of a method.
METHOD_SOURCE = """
import numpy as np

from topictide.core.topics.methods.base import TopicMethod


class ExemplarMethod(TopicMethod):
    def fit_dictionary(self, posts, vocabulary_size, topic_count, rng):
        dictionary = np.zeros((vocabulary_size, topic_count), np.float32)
        for topic, row in enumerate(rng.choice(posts.row_count, topic_count, replace=False)):
            entries = slice(posts.offsets[row], posts.offsets[row + 1])
            dictionary[posts.columns[entries], topic] = posts.values[entries]
        return dictionary

    def describe_fit(self):
        return "drawing exemplar posts"
"""

# Options are built from the registry at import time, so the method is registered in a new process.
REGISTRATION_SCRIPT = """
import json
import sys

from topictide.core.config.topic_methods import METHOD_DECLARATIONS, MethodDeclaration

METHOD_DECLARATIONS.append(MethodDeclaration("exemplar", "Exemplars", "exemplar_method:ExemplarMethod"))

from topictide.core import Study
from topictide.core.config.run_options import RUN_OPTIONS
from topictide.core.export.methods_text import build_methods_text

with Study("study") as study:
    study.run(sys.argv[1], method="exemplar", topics="auto", no_sentiment=True)
    trial_count = len(study.table("sweep"))
    study.run(method="exemplar", topics=3, no_sentiment=True)
    result = {
        "choices": RUN_OPTIONS["method"].choices,
        "trial_count": trial_count,
        "topic_count": len(study.table("topics")),
        "title": study.view().run.fit_options.title,
        "paragraph": build_methods_text(study.view(), None, None, "1"),
    }
print(json.dumps(result))
"""


def run_script(script, *arguments, directory=None):
    process = subprocess.run(
        [sys.executable, "-c", script, *map(os.fspath, arguments)], cwd=directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_a_new_method_needs_one_file_and_one_declaration(tmp_path, write_posts, weekly_posts):
    (tmp_path / "exemplar_method.py").write_text(METHOD_SOURCE)
    posts_path = write_posts(weekly_posts(*[{"ferry": 40, "rent": 40, "match": 40}] * 2))
    result = json.loads(run_script(REGISTRATION_SCRIPT, posts_path, directory=tmp_path))
    # The command's --method option and the app's form are both generated from these choices.
    assert result["choices"][-1] == "exemplar"
    assert result["trial_count"] > 0
    assert result["topic_count"] == 6
    assert result["title"] == "Exemplars"
    assert "We fitted 3 topics a slice by drawing exemplar posts; the seed was 0." in result["paragraph"]


@pytest.mark.parametrize("name", [declaration.name for declaration in METHOD_DECLARATIONS])
def test_every_declared_method_can_be_instantiated(name):
    assert create_topic_method(FitOptions(method=name)).describe_fit()


def test_resolving_a_declaration_imports_no_numerical_library():
    script = """
import sys
from topictide.core.config.run_options import FitOptions

options = FitOptions(method="bert-lda", plain=True)
print(options.title, options.method_declaration.needs_extra, sorted({"numpy", "numba"} & sys.modules.keys()))
"""
    assert run_script(script).strip() == "Plain BERT-LDA True []"


def test_plain_disables_anchors_and_event_seeds():
    default_method = create_topic_method(FitOptions())
    assert default_method.is_anchored and default_method.has_event_seeds
    plain_method = create_topic_method(FitOptions(plain=True))
    assert not plain_method.is_anchored and not plain_method.has_event_seeds
    assert FitOptions(plain=True, continuity=9) == FitOptions(plain=True)
