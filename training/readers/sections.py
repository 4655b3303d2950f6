"""Several tables below each other in one file or sheet, as makers print one for each frequency."""

from dataclasses import dataclass, field

from hystfmu.training.readers import conditions, numbers, units


@dataclass
class Section:
    """The rows `heading` and `body` of the file, and the conditions that stand above them."""

    heading: list[int]
    stated: conditions.Stated
    body: list[int] = field(default_factory=list)


def find_sections(rows: list[list[str]]) -> list[Section]:
    """The tables, if there are several. A new heading begins one, and so does a line such as `f = 50 Hz`."""
    sections: list[Section] = []
    above: conditions.Stated = {}
    groups: list[int] = []
    for index, row in enumerate(rows):
        cells = list(filter(None, row))
        is_data = _is_data(cells)
        stated = {} if is_data else conditions.in_title(" ".join(cells))
        if conditions.is_heading(row):
            sections.append(Section([*groups, index], above))
            groups = []
        elif conditions.head_columns(row):
            groups = [index]
            if sections:  # it may go with the last heading
                heading = [each for each in sections[-1].heading if not conditions.head_columns(rows[each])]
                sections.append(Section([index, *heading], above))
        elif stated or conditions.BRANCH.fullmatch(" ".join(cells)):
            above = above | stated
            if sections:
                sections.append(Section(sections[-1].heading, above))
        elif sections and cells and not sections[-1].body and all(map(units.is_unit, cells)):
            sections[-1].heading = [*sections[-1].heading, index]
        elif sections and is_data:
            sections[-1].body.append(index)
            groups = []
    sections = [section for section in sections if section.body]
    for section in sections:  # damaged rows inside a table stay in it, to be refused
        section.body = list(range(section.body[0], section.body[-1] + 1))
    return sections if len(sections) > 1 else []


def _is_data(cells: list[str]) -> bool:
    """Between spaces, a line such as `100 kHz and 25 °C` has two numbers too."""
    words = cells if all(map(numbers.is_number, cells)) else conditions.without_conditions(" ".join(cells)).split()
    return sum(map(numbers.is_number, words)) >= 2
