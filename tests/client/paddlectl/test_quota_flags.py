"""The flags of `paddlectl admin quota set`."""

from paddle_core import schemas
from paddlectl.commands.admin.usage import QUOTA_KEYS


def test_quota_set_has_a_flag_for_each_key_of_the_schema():
    def quotas(part):
        for key, value in part.items() if isinstance(part, dict) else ():
            yield from [value] if key == "quota" and "properties" in value else quotas(value)

    assert list(QUOTA_KEYS) == list(next(quotas(schemas.load("limits")))["properties"])
