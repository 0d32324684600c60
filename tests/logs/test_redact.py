import pytest

from cudafix.core.system.redact import anonymize, redact

SECRET = "s3cr3tAbCdEfGhIjKlMnOpQrStUv"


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
    ],
)
def test_a_secret_is_hidden(line):
    hidden = redact(line.format(SECRET))
    assert SECRET not in hidden and "****" in hidden
    assert redact(hidden) == hidden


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
        ("node3:41:52 [0] NCCL INFO 10.1.2.3<0>", "HOST:41:52 [0] NCCL INFO HOST<0>"),
        ("  host      : node3.lab", "  host      : HOST"),
        ("nvidia-curand 10.3.7.77, the root cause", "nvidia-curand 10.3.7.77, the root cause"),
    ],
)
def test_anonymize(line, anonymous):
    assert anonymize(line, users=["ada", "root"], hosts=["gpu-7.lab.example"]) == anonymous
