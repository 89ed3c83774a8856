"""Other people's plugins: sound ones, and faulty ones."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import zoo_core
from helpers import ROOT, flags, log_of, quick_run, refused, same_weights, shrunk, weights_of, zoo
from zoo_core import ZooError
from zoo_core.testing import check_part

HEAD = """
from contextlib import contextmanager
import numpy as np, torch
from torch import nn
from torch.nn import functional as F
from zoo_core.interfaces.descent import Descent, Optimiser
from zoo_core.interfaces.hooks import DataEntry, PartEntry, hookimpl
from zoo_core.interfaces.roles import *
from zoo_core.interfaces.stage import Stage, Term
"""
DOCS = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text(), re.DOTALL)


@pytest.fixture
def plug(request):
    """Load source as a one-file plugin whose class `It` is the part 'it'."""
    name = re.sub(r"\W", "_", request.node.name)[:60]

    def load(source, role=None, head=HEAD):
        hook = (
            f"\n@hookimpl\ndef zoo_parts(): return [PartEntry('{role}', 'it', __name__ + ':It', 'On trial')]"
        )
        Path(f"{name}.py").write_text(head + source + (hook if role else ""))
        zoo_core.add_plugin(f"{name}.py")
        return f"{name}.py"

    yield load
    sys.modules.pop(name, None)


def outside(*arguments, check=True):
    """A command in a new process that also sees what is installed in ./site."""
    environment = os.environ | {
        "PYTHONPATH": str(Path("site").resolve()),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, env=environment
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder):
    outside(
        "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", "site", folder
    )


ZOO = Path(sys.executable).with_name("zoo")


def test_a_new_plugin_installs_lists_runs_and_fits_into_cegzsl(toy):
    zoo("plugin", "new", "my-idea")
    assert sum(len(path.read_text().splitlines()) for path in Path("my-idea").rglob("*.py")) < 60
    assert "never overwritten" in refused("plugin", "new", "my-idea")
    install("./my-idea")
    assert "my-idea" in outside(ZOO, "list")
    assert json.loads(outside(ZOO, "run", "my-idea", "--dataset", "shapes", "--json"))["harmonic"] > 30
    small = {key: value for key, value in shrunk().items() if not key.startswith("comparator")}
    assert "my-idea" in outside(
        ZOO, "run", "cegzsl", "--dataset", toy, "--use", "comparator=my-idea", *flags(small), "--out", "mix"
    )
    assert "1 passed" in outside("-m", "pytest", "my-idea")
    assert "No comparator is called 'my-idea'" in refused("eval", "mix")
    facts = next(Path("site").glob("*.dist-info/METADATA"))
    facts.write_text(facts.read_text().replace("Requires-Dist: gzsl-zoo", "Requires-Dist: absent-library>=2"))
    assert "needs absent-library, which is not installed" in outside(ZOO, "list")


def test_the_example_plugin_installs_and_passes_its_tests():
    install(ROOT / "examples" / "free")
    assert "passed" in outside("-m", "pytest", "-p", "no:cacheprovider", ROOT / "examples" / "free" / "tests")
    assert (
        json.loads(outside(ZOO, "run", "free", "--dataset", "shapes", "--epochs", 5, "--json"))["harmonic"]
        > 30
    )


def test_the_one_file_plugin_in_the_docs_works_and_editing_it_misses_the_cache(plug, toy):
    file = plug(DOCS[0], head="")
    check_part("loss", "sparse", {"power": 2})

    def hit():
        result = quick_run(toy, "eszsl", features="cegzsl", use={"features.small": "sparse"}, select="last")
        return "cached" in log_of(result)[0]

    assert (hit(), hit()) == (False, True)
    Path(file).write_text(DOCS[0] + "# a remark\n")
    assert hit()
    Path(file).write_text(DOCS[0].replace(".mean()", ".sum()"))
    assert not hit()


def test_a_resume_never_stores_old_upstream_weights_under_an_edited_plugins_key(plug, toy):
    file = plug(DOCS[0], head="")
    first = quick_run(toy, "sje", features="cegzsl", use={"features.small": "sparse"}, select="last")
    Path(file).write_text(DOCS[0].replace(".mean()", ".sum()"))
    resumed = json.loads(
        outside(ZOO, "resume", first.run, "--epochs", 3, "--json", "--device", "cpu", "--plugin", file)
    )
    assert len(list(Path("cache/features").glob("*.safetensors"))) == 1
    assert "changed before this run was resumed" in resumed["notes"][-1]


def test_the_stage_in_the_docs_works(plug, toy):
    plug(DOCS[1].replace("Plain", "It"), "stage")
    result = zoo_core.run("devise", toy, use={"main": "it", "hinge": "none"}, epochs=30)
    entropy = [line["losses"]["entropy"]["raw"] for line in log_of(result) if "losses" in line]
    assert entropy[29] < entropy[0] / 2


def test_a_plugin_adds_a_data_set(plug):
    plug("""
def make():
    labels = np.arange(6).repeat(5)
    rows = np.arange(30)
    return dict(features=np.eye(6)[labels], labels=labels, class_vectors=np.eye(6) + 1, class_names=list("abcdef"),
                trainval=rows[(rows % 5 > 0) & (rows < 25)], test_seen=rows[:25:5], test_unseen=rows[25:])
@hookimpl
def zoo_datasets(): return [DataEntry("Letters", __name__ + ":make", "Six letters")]
""")
    assert "Six letters" in zoo("list")
    result = zoo_core.run("eszsl", "letters")
    assert (result.data.name, zoo_core.evaluate(result.run).seen) == ("Letters", result.seen)


def test_a_strangers_critic_gets_its_penalty_through_autograd(plug):
    file = plug(
        """
class It(Critic):
    def __init__(self, options, parts):
        super().__init__(options, parts)
        self.net = nn.Sequential(nn.Linear(parts.sizes.features + parts.sizes.attributes, 8), nn.Tanh(), nn.Linear(8, 1))
    def forward(self, features, class_vectors, labels):
        return self.net(torch.cat([features, class_vectors[labels]], 1))[:, 0]
""",
        "critic",
    )
    assert "ok" in zoo("plugin", "check", file)


@pytest.mark.parametrize(
    ("role", "body", "message"),
    [
        (
            "comparator",
            "return torch.zeros(len(given[0]), 1)",
            r"comparator 'it' \(slot comparator, from plugin .*\) returned the shape \[12, 1\]",
        ),
        (
            "comparator",
            "return torch.full((len(given[0]), len(given[1])), torch.nan)",
            "came from the comparator 'it'",
        ),
        (
            "generator",
            "return torch.full((len(given[1]), self.parts.sizes.features), torch.inf)",
            "came from the generator 'it'",
        ),
        ("loss", "return given[0].labels.float()", "loss 'it' .* must return a tensor with no dimensions"),
        ("classifier", "return given[0]['embedding']", "classifier 'it' .* returned the shape"),
    ],
)
def test_a_wrong_shape_or_nan_names_the_part(plug, toy, role, body, message):
    base = "FinalClassifier" if role == "classifier" else role.title()
    plug(f"class It({base}):\n    def forward(self, *given): {body}", role)
    with pytest.raises(ZooError, match=message):
        quick_run(toy, use={role: "it"})


@pytest.mark.parametrize(
    ("body", "clause"),
    [
        ("batch.labels.zero_()", "inputs left unchanged"),
        ("value = value.detach()", "gradients"),
        ("value = value * np.random.rand()", "same seed"),
        ("self.count = getattr(self, 'count', 0) + 1; value = value * self.count", "resume"),
        ("assert not torch.is_autocast_enabled('cpu')", "precision"),
    ],
)
def test_the_contract_catches_each_kind_of_fault(plug, body, clause):
    start = "class It(Loss):\n    def forward(self, batch):\n        value = batch.embedded('real')['embedding'].sum()"
    plug(f"{start}\n        {body}\n        return value", "loss")
    with pytest.raises(AssertionError, match=f"The loss 'it' fails '[^']*{clause}"):
        check_part("loss", "it")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("value = value * float(value.detach() > 0)", "host wait"),
        ("value = value * torch.tensor(2.0)", "numbers from the host"),
        ("value = value + batch.labels[batch.labels > 3].sum()", "depends on the data"),
        ("value = value * (1 + batch.epoch)", "more than tensors and `replay_phase`"),
    ],
)
def test_a_false_claim_to_be_capturable_fails_the_contract(plug, body, cause):
    start = "class It(Loss, capturable=True):\n    def forward(self, batch):\n"
    plug(
        f"{start}        value = batch.embedded('real')['embedding'].sum()\n        {body}\n        return value",
        "loss",
    )
    with pytest.raises(AssertionError, match=f"fails 'replay.*{cause}"):
        check_part("loss", "it")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import absent_library", "absent_library"),
        ("raise SystemExit(3)", "SystemExit"),
        ("ZOO_API = 7", "API version 7"),
    ],
)
def test_a_faulty_plugin_is_named_in_the_list_and_the_rest_work(monkeypatch, source, message):
    Path("faulty.py").write_text(source)
    monkeypatch.setenv("ZOO_PLUGINS", str(Path("faulty.py").resolve()))
    listed = zoo("list")
    assert message in refused("run", "cegzsl", "--dataset", "shapes", "--plugin", "faulty.py")
    sys.modules.pop("faulty", None)
    assert all(words in listed for words in ("faulty.py", message, "cegzsl"))


def test_a_plugin_that_prints_cannot_corrupt_json(plug, toy):
    noise = "import atexit, os, sys\nprint('hello')\nif '--json' in sys.argv: atexit.register(print, 'bye')\n"
    file = plug(
        noise
        + """
class It(Loss):
    def forward(self, batch):
        os.write(1, b'from C')
        return batch.embedded('real')['embedding'].mean()
""",
        "loss",
    )
    arguments = [
        "run",
        "cegzsl",
        "--dataset",
        toy,
        *flags(shrunk()),
        "--plugin",
        file,
        "--use",
        "loud=it",
        "--json",
    ]
    assert json.loads(outside(ZOO, *arguments))["method"] == "cegzsl"


def test_the_capturable_loss_in_the_docs_keeps_its_promise(plug):
    plug(DOCS[2].replace("Alternating", "It"), "loss")
    check_part("loss", "it")


@pytest.mark.parametrize(
    ("role", "source"),
    [
        (
            "comparator",
            "def forward(self, rows, vectors): return rows.sum(1, keepdim=True) * vectors.mul_(2).sum(1)",
        ),
        (
            "loss",
            "def forward(self, batch): return batch.class_vectors.mul_(2).sum() * batch.embedded('real')['embedding'].sum()",
        ),
        ("classifier", "def fit(self, data): data.inputs.add_(1)"),
        ("classifier", "def class_side(self, vectors): return vectors.neg_()"),
        (
            "classifier",
            "def forward(self, embedded, vectors): return embedded['embedding'].mul_(2)[:, :1] * vectors[:, 0]",
        ),
    ],
)
def test_a_part_that_edits_its_inputs_stops_the_run_and_is_named(plug, toy, role, source):
    plug(f"class It({'FinalClassifier' if role == 'classifier' else role.title()}):\n    {source}", role)
    with pytest.raises(ZooError, match=f"The {role} 'it' .* changes a tensor that it was given"):
        quick_run(toy, use={role: "it"})


def test_a_stage_with_its_own_optimiser_and_scheduler_resumes(plug):
    plug(
        """
class It(Stage):
    @classmethod
    def needs(cls, options): return ["comparator", "embedder"]
    def iterations(self, session): return 3
    @contextmanager
    def running(self, session):
        self.optimisers = {"mine": torch.optim.RMSprop(self.parts.comparator.parameters(), momentum=0.5)}
        self.schedule = torch.optim.lr_scheduler.MultiStepLR(self.optimisers["mine"], [2, 5])
        yield
    def iterate(self, session):
        data = session.data
        loss = F.cross_entropy(self.parts.comparator(data.inputs, data.class_vectors[: data.seen]), data.labels)
        self.optimisers["mine"].zero_grad()
        loss.backward()
        self.optimisers["mine"].step()
        self.schedule.step()
        return [Term("fit", "entropy", loss.detach(), 1.0)]
""",
        "stage",
    )
    arguments = {"use": {"main": "it", "hinge": "none"}, "select": "last", "device": "cpu"}
    short, long = (zoo_core.run("devise", "shapes", epochs=epochs, **arguments) for epochs in (1, 3))
    assert same_weights(weights_of(zoo_core.resume(short.run, epochs=3, device="cpu")), weights_of(long))


def test_a_comparator_can_read_any_output_and_take_on_pretrained_weights(plug, toy):
    plug(
        """
class It(Comparator):
    def __init__(self, options, parts):
        super().__init__(options, parts)
        self.map = nn.Linear(parts.sizes.attributes, parts.embedder.widths["projection"]).requires_grad_(False)
    @classmethod
    def needs(cls, options): return ["embedder.projection"]
    def load_pretrained(self): self.map.bias.fill_(7)
    def compare(self, embedded, vectors): return self(embedded["projection"], vectors)
    def forward(self, projections, vectors): return projections @ self.map(vectors).T
""",
        "comparator",
    )
    result = quick_run(toy, use={"comparator": "it", "classifier": "nearest"}, set={"embedder.projection": 5})
    assert weights_of(result)["owned.comparator.map.bias"].tolist() == [7] * 5


def test_ctrl_c_in_a_plugins_import_names_it(monkeypatch):
    Path("hangs.py").write_text("raise KeyboardInterrupt")
    monkeypatch.setenv("ZOO_PLUGINS", "hangs.py")
    assert "while importing the plugin 'hangs.py'" in refused("list")


def test_only_code_that_a_run_uses_restarts_a_sweep_or_ends_a_search(plug, toy):
    source = (
        DOCS[0]
        .replace("= 1.0", '= Field(1.0, description="old help")')
        .replace("# my_loss.py", "from pydantic import Field")
    )
    file = plug(source, head="")
    asked = ["--dataset", toy, "--plugin", file, "--use", "small=sparse", *flags(shrunk())]

    def sweep():
        done = subprocess.run(
            list(map(str, [ZOO, "sweep", "--method", "cegzsl", *asked, "--out", "s"])),
            capture_output=True,
            text=True,
        )
        return done.stderr + done.stdout

    sweep()
    zoo("tune", "cegzsl", *asked, "--trials", 1, "--out", "t")
    Path(file).write_text(
        source.replace("old help", "new help").replace("(Loss):", '(Loss):\n    """Said anew."""')
    )
    assert "1 have finished already" in sweep()
    Path(file).write_text(source.replace(".mean()", ".sum()"))
    shown = sweep()
    assert f"The code ({Path(file).stem}) changed, so 1 of the runs start anew" in shown
    assert [row["method"].endswith("(current)") for row in json.loads(zoo("report", "s", "--json"))].count(
        True
    ) == 1
    assert "another code" in refused("tune", "cegzsl", *asked, "--trials", 2, "--out", "t")
