"""The hours that one namespace has used."""

from datetime import date

from paddlecloud import records
from paddlecloud.admin_records import Usage
from paddlecloud.connection import Connection, route


def get_usage(
    connection: Connection, namespace: str, start: date | None, end: date | None, by: str
) -> list[Usage]:
    answer = connection.call(
        "GET", route("namespaces", namespace, "usage"), query=period_query(start, end, by)
    )
    for warning in answer["warnings"]:
        connection.reporter.warn(warning)
    return [records.from_json(Usage, item) for item in answer["items"]]


def period_query(start: date | None, end: date | None, by: str) -> dict[str, str]:
    query = {"from": start and f"{start:%Y-%m-%d}", "to": end and f"{end:%Y-%m-%d}", "by": by}
    return {key: str(value) for key, value in query.items() if value}
