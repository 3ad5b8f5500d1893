import json

import pytest


@pytest.fixture
def diff(cli):
    def run(*arguments):
        status, out, err = cli("diff", *arguments, "--format=json")
        assert (status, err) == (0, "")
        document = json.loads(out)
        return document, {frame["name"]: frame for frame in document["frames"]}

    return run
