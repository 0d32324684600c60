import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudafix.core.system import redact as module
from cudafix.core.system.anonymize import anonymize
from cudafix.core.system.redact import erase_secrets, redact, redact_words

SECRET = "s3cr3tAbCdEfGhIjKlMnOpQrStUv"


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(module, "_known", set())
    module._remember_own_secrets.cache_clear()


@pytest.mark.parametrize(
    "line",
    [
        "Looking in indexes: https://ada:{}@index.example/simple",
        "--extra-index-url=https://ada@corp.example:p@{}@index.example/simple",
        "git+https://{}@git.example/team/kernels.git",
        "GET https://store.example/w.whl?X-Amz-Signature={}&x=1",
        "https://channel.example/t/ab-{}/main",
        "Authorization: Basic {}",
        "export HF_TOKEN={}",
        "env: {{'WANDB_API_KEY': '{}'}}",
        "AWS_SECRET_ACCESS_KEY={}",
        "password: {}",
        '{{"token": "{}"}}',
        "vllm serve --api-key {} --port 1",
        "login(hf_{})",
        "ghp_{}",
        "train --comet_key={}",
        "Command '['python', 'load.py', '--any-token', '{}']' returned non-zero exit status 1.",
        "curl -u ada:{} https://index.example",
        "docker login -u ada -p {} registry.example",
        '    OPENAI_KEY = "{}"',
        '    os.environ["WANDB_KEY"] = "{}"',
        '    token: str = "{}"',
        "    wandb.login(key='{}')",
        "-----BEGIN PRIVATE KEY-----\n{0}{0}\n-----END PRIVATE KEY-----",
    ],
)
def test_a_secret_is_hidden(line):
    hidden = redact(line.format(SECRET))
    assert SECRET not in hidden and "****" in hidden
    assert redact(hidden) == hidden
    module._known.clear()
    assert redact("tokens/s\n" * 60_000 + line.format(SECRET)).endswith(f"\n{hidden}")


@pytest.mark.parametrize(
    "command, value",
    [
        (["train", "--password", "two words"], "two words"),
        (["train", "--db-password=letmein"], "letmein"),
        (["curl", "-u", "ada:hunter2"], "hunter2"),
        (["env", "MY_TOKEN=abcdefgh", "train"], "abcdefgh"),
        (["sh", "-c", "train --key 'a b c d'"], "a b c d"),
        (["pip", "install", "-i", "https://ada:p%40ssword@index.example"], "p@ssword"),
    ],
)
def test_a_value_in_the_command_is_hidden_wherever_it_appears(command, value):
    assert value not in " ".join(redact_words(command))
    assert redact(f"rejected: {value}.") == "rejected: ****."


def test_so_is_that_of_a_variable_or_of_an_earlier_line(monkeypatch, tmp_path):
    monkeypatch.setenv("SOME_SERVICE_KEY", "correcthorse")
    monkeypatch.setenv("https_proxy", "ada:battery@proxy.example:80")
    monkeypatch.setenv("SSH_KEY", str(tmp_path))
    redact(f"+ export HF_TOKEN={SECRET}")
    assert redact(f"correcthorse battery {SECRET} {tmp_path}") == f"**** **** **** {tmp_path}"


def test_a_plain_word_is_hidden_only_after_its_flag():
    assert redact_words(["train", "--sort-key", "loss"]) == ("train", "--sort-key", "****")
    redact("connect(password=password, token=args.token)")
    assert redact("loss password args.token") == "loss password args.token"


def test_saved_output_loses_the_values_and_keeps_its_offsets(tmp_path):
    redact_words(["train", "--token", SECRET])
    (log := tmp_path / "log").write_text(f"bad {SECRET}\nnext")
    erase_secrets(log)
    assert log.read_text() == f"bad {'*' * len(SECRET)}\nnext"


@given(
    st.from_regex(r"--[a-z_-]{0,9}(key|token|secret|password)", fullmatch=True),
    st.from_regex(r"Z[!-~]{7,20}", fullmatch=True).filter(lambda value: "****" not in value),
)
def test_no_value_of_a_secret_flag_survives_a_launcher_s_error(flag, value):
    module._known.clear()
    command = ["python", "train.py", flag, value]
    assert redact_words(command) == (*command[:3], "****")
    assert value not in redact(f"Command '{command}' failed; bad credential {value}")


def test_the_rest_of_a_url_stays():
    assert redact("https://ada:pw@index.example/simple") == "https://ada:****@index.example/simple"


@pytest.mark.parametrize(
    "line",
    [
        "git+ssh://git@git.example/team/kernels.git@v1.2",
        "http://localhost:8080/a@b",
        "error: expected ‘;’ before ‘}’ token: here",
        "pad_token='<pad>', hub_token=<HUB_TOKEN>, api_key=None --tokenizer llama",
        'export HF_TOKEN="$HF_TOKEN" TOKENIZERS_PARALLELISM=false',
        "sorted(names, key=len); batch.get(key='input_ids'); eos_token='</s>', pad_token='[PAD]'",
        'Missing key(s) in state_dict: "layers.0.weight"; dispatch key: CUDA',
        "docker run -u 1000:1000 image python -u train.py --max-tokens 10",
        "https://ada:${INDEX_PASSWORD}@index.example/simple",
        "Building wheel for flask-sqlalchemy-extensions-and-more",
    ],
)
def test_ordinary_text_is_left_alone(line):
    assert redact(line) == line


@pytest.mark.parametrize(
    ("line", "anonymous"),
    [
        ("/home/grace/env/lib", "/home/USER/env/lib"),
        (r"C:\Users\grace\env", r"C:\Users\USER\env"),
        ("grace@dgx:~/work$ ls", "USER@HOST:~/work$ ls"),
        ("/scratch/ada/adam.py on gpu-7", "/scratch/USER/adam.py on HOST"),
        ("to head-1.acme.internal (10.20.30.40); head-1 left", "to HOST (HOST); HOST left"),
        ("mail grace.h@acme.example, or see wiki.acme.com", "mail EMAIL, or see HOST"),
        ("https://pypi.acme.example/x https://gnu.org/x", "https://HOST/x https://gnu.org/x"),
        (
            "srun: error: n042: task 1: Exited; n042 left",
            "srun: error: HOST: task 1: Exited; HOST left",
        ),
        ("fe80::1ff:fe23:4567:890a 192.168.1.9 127.0.0.1:80", "HOST HOST 127.0.0.1:80"),
        ("/data/falcon/env/lib/python3.11/torch/x.py", "/data/DIR/env/lib/python3.11/torch/x.py"),
        (
            "PATH=/usr/local/x/bin:/gpfs/lab/bin -I/gpfs/lab",
            "PATH=/usr/local/x/bin:/gpfs/DIR/bin -I/gpfs/DIR",
        ),
        ("sk_live_" + "a1" * 12, "****"),
        (
            "torchvision.io self.net threading.local a-1.tar.gz",
            "torchvision.io self.net threading.local a-1.tar.gz",
        ),
        ("nvidia-curand-cu12==10.3.2.106, 12.4.5.8", "nvidia-curand-cu12==10.3.2.106, 12.4.5.8"),
        ("node3:41:52 [0] NCCL INFO 10.1.2.3<0>", "HOST:41:52 [0] NCCL INFO HOST<0>"),
        ("  host      : node3.lab", "  host      : HOST"),
        ("nvidia-curand 10.3.7.77, the root cause", "nvidia-curand 10.3.7.77, the root cause"),
    ],
)
def test_anonymize(line, anonymous):
    found = anonymize(line, users=["ada", "root"], hosts=["gpu-7.lab.example"])
    assert re.sub(r"DIR-\w\w", "DIR", found) == anonymous
