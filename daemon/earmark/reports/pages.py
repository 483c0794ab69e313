"""HTML pages of one file, with no script and nothing to fetch. Each template extends `page.html`."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from earmark.common.text import listed, without_controls
from earmark.reports import wording


def render(package: str, template: str, **values: object) -> str:
    loader = ChoiceLoader([PackageLoader(package, "."), PackageLoader(__package__, ".")])
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": lambda share, digits=1: f"{share:.{digits}%}", "listed": listed}
    return without_controls(environment.get_template(template).render(values, words=wording)) + "\n"
