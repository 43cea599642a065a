"""The basic catalog, as strict as the official renderer is and no stricter."""

from runwire.model.a2ui.base import Json
from runwire.model.a2ui.schema import (
    ACCESSIBILITY,
    ACTION,
    AMOUNT,
    BOOLEAN,
    CHECKS,
    CHILDREN,
    FLAG,
    NUMBER,
    STRING,
    TEXT,
    TEXTS,
    closed,
    either,
    list_of,
    one_of,
)

IDS = (
    "https://a2ui.org/specification/v0_9/catalogs/basic/catalog.json",
    "https://a2ui.org/specification/v0_9/basic_catalog.json",  # CopilotKit's
)
ICONS = one_of(
    "accountCircle add arrowBack arrowForward attachFile calendarToday call camera check close delete download edit "
    "error event fastForward favorite favoriteOff folder help home info locationOn lock lockOpen mail menu moreHoriz "
    "moreVert notifications notificationsOff pause payment person phone photo play print refresh rewind search send "
    "settings share shoppingCart skipNext skipPrevious star starHalf starOff stop upload visibility visibilityOff "
    "volumeDown volumeMute volumeOff volumeUp warning"
)
_ALIGN = one_of("start center end stretch")
_JUSTIFY = one_of("start center end stretch spaceAround spaceBetween spaceEvenly")


def _component(required: str = "", /, **properties: Json) -> Json:
    return closed(required, id=STRING, component=STRING, weight=NUMBER, accessibility=ACCESSIBILITY, **properties)


COMPONENTS = {
    "Text": _component("text", text=TEXT, variant=one_of("h1 h2 h3 h4 h5 caption body")),
    "Image": _component(
        "url",
        url=TEXT,
        description=TEXT,
        fit=one_of("contain cover fill none scaleDown"),
        variant=one_of("icon avatar smallFeature mediumFeature largeFeature header"),
    ),
    "Icon": _component("name", name=either(ICONS, closed("svgPath", svgPath=STRING), closed("path", path=STRING))),
    "Video": _component("url", url=TEXT),
    "AudioPlayer": _component("url", url=TEXT, description=TEXT),
    "Row": _component("children", children=CHILDREN, justify=_JUSTIFY, align=_ALIGN),
    "Column": _component("children", children=CHILDREN, justify=_JUSTIFY, align=_ALIGN),
    "List": _component(
        "children",
        children=CHILDREN,
        direction=one_of("vertical horizontal"),
        align=_ALIGN,
        listStyle=one_of("ordered unordered none"),
    ),
    "Card": _component("child", child=STRING),
    "Tabs": _component("tabs", tabs=list_of(closed("title child", title=TEXT, child=STRING)) | {"minItems": 1}),
    "Modal": _component("trigger content", trigger=STRING, content=STRING),
    "Divider": _component(axis=one_of("horizontal vertical")),
    "Button": _component("child", child=STRING, variant=one_of("default primary borderless"), action=ACTION, **CHECKS),
    "TextField": _component(
        "label",
        label=TEXT,
        value=TEXT,
        variant=one_of("shortText longText number obscured"),
        validationRegexp=STRING,
        **CHECKS,
    ),
    "CheckBox": _component("label value", label=TEXT, value=FLAG, **CHECKS),
    "ChoicePicker": _component(
        "options value",
        label=TEXT,
        options=list_of(closed("label value", label=TEXT, value=STRING)),
        value=TEXTS,
        variant=one_of("multipleSelection mutuallyExclusive"),
        displayStyle=one_of("checkbox chips"),
        filterable=BOOLEAN,
        **CHECKS,
    ),
    "Slider": _component("max value", label=TEXT, min=NUMBER, max=NUMBER, value=AMOUNT, **CHECKS),
    "DateTimeInput": _component(
        "value", label=TEXT, value=TEXT, enableDate=BOOLEAN, enableTime=BOOLEAN, min=TEXT, max=TEXT, **CHECKS
    ),
}
