"""A job's page says where a model definition's job writes its result."""

from paddle_core.zoo_commands import ZooCommand
from tests.support.apis import create


def test_the_page_names_the_output_as_text(user, surfer):
    command = ZooCommand("train", {"output": f"/pfs/main/home/{user.name}/models/<b>"})
    create(user, "model", suspend=True, trainer={"entrypoint": str(command)})
    page = surfer.get(f"jobs/{user.name}/model")
    assert page.status == 200
    assert "Output models/<b>" in page.text
