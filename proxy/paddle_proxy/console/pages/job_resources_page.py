"""The page that edits a waiting job's resources."""

from aiohttp import web

from paddle_proxy.console import job_form, resources_form
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.console.renderer import url
from paddle_proxy.services import jobs
from paddle_proxy.services.operations import signed_in

table = PageTable()


@table.page("/jobs/{namespace}/{name}/resources", signed_in())
async def _resources_page(page: PageRequest) -> web.StreamResponse:
    job = await jobs.get_job(page.context, page.parts["namespace"], page.parts["name"])
    spec, faults = job.manifest.get("spec", {}), dict[str, list[str]]()
    field_names = {field.name for field in resources_form.list_fields(spec)}
    for cause in page.error.causes if page.error else ():
        if (name := cause.get("field", "")) in field_names:
            faults.setdefault(name, []).append(cause["message"])
        else:
            faults.setdefault("", []).append(job_form.describe(cause))
    # After another's change the form starts again from that, or sending it again would undo the change.
    is_same = (page.field("uid"), page.field("generation")) == (job.uid, str(job.generation))
    return page.render(
        "job_resources",
        job=job,
        obstacle=jobs.why_not_waiting(job),
        roles=resources_form.build_rows(spec),
        typed=page.form if is_same else {},
        faults=faults,
    )


@table.form(_resources_page, "", jobs.change_waiting_job)
async def _save(page: PageRequest) -> web.StreamResponse:
    namespace, name = page.parts["namespace"], page.parts["name"]
    generation = page.number_field("generation", "a version of the job")
    job = await jobs.get_job(page.context, namespace, name)
    patch = resources_form.to_patch(resources_form.list_fields(job.manifest.get("spec", {})), page.form)
    warnings = await jobs.change_waiting_job(
        page.context, namespace, name, page.field("uid"), generation, patch
    )
    note = "The job's resources are changed." if patch else "Nothing was changed."
    return page.redirect(url("jobs", namespace, name), note + job_form.as_notes(warnings))
