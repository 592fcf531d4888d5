"""`get_weather`, through Open-Meteo."""

import re
from datetime import date
from typing import Annotated, Any, Literal, NamedTuple

from langchain_core.tools import BaseTool, ToolException

from thinkact.tool_calls.declaration import tool
from thinkact.tools.artifacts import WeatherArtifact
from thinkact.tools.text_search import clean_query, guess_language
from thinkact.tools.web.service import TOOL_SECONDS, Service
from thinkact.words import normalize

_MAX_DAYS = 16
_CURRENT = "weather_code,temperature_2m,wind_speed_10m,relative_humidity_2m"
_DAILY = "weather_code,temperature_2m_min,temperature_2m_max,precipitation_sum"
_NOW = "{weather_code}, {temperature_2m}, wind {wind_speed_10m}, humidity {relative_humidity_2m}"
_DAY = (
    "{weather_code}, {temperature_2m_min} to {temperature_2m_max}, "
    "precipitation {precipitation_sum}"
)
_IMPERIAL = {
    "temperature_unit": "fahrenheit",
    "wind_speed_unit": "mph",
    "precipitation_unit": "inch",
}
_WMO_CODES = {
    "clear": (0,),
    "mostly clear": (1,),
    "partly cloudy": (2,),
    "overcast": (3,),
    "fog": (45, 48),
    "drizzle": (51, 53, 55),
    "freezing drizzle": (56, 57),
    "light rain": (61,),
    "rain": (63,),
    "heavy rain": (65,),
    "freezing rain": (66, 67),
    "light snow": (71, 77),
    "snow": (73,),
    "heavy snow": (75,),
    "showers": (80, 81),
    "heavy showers": (82,),
    "snow showers": (85, 86),
    "thunderstorm": (95,),
    "thunderstorm with hail": (96, 99),
}
_SKIES = {code: sky for sky, codes in _WMO_CODES.items() for code in codes}


class _Place(NamedTuple):
    label: str
    areas: set[str]
    coordinates: dict[str, float]


def weather_tool(
    geocoding: str = "https://geocoding-api.open-meteo.com/v1/search",
    forecast: str = "https://api.open-meteo.com/v1/forecast",
) -> BaseTool:
    """`get_weather`. The addresses may be those of an Open-Meteo server of your own."""
    service = Service("Open-Meteo")

    @tool(effect="read", timeout=TOOL_SECONDS, response_format="content_and_artifact")
    def get_weather(
        place: Annotated[str, "A city."],
        days: int = 2,
        units: Literal["metric", "imperial"] = "metric",
    ) -> tuple[str, WeatherArtifact]:
        """Get the weather in a place, now and in the next days."""
        if not 1 <= days <= _MAX_DAYS:
            raise ToolException(f"the forecast covers 1 to {_MAX_DAYS} days.")
        label, _, coordinates = _locate(service, geocoding, clean_query(place, "a city"))
        params = {"current": _CURRENT, "daily": _DAILY, "forecast_days": days, "timezone": "auto"}
        params |= coordinates | (_IMPERIAL if units == "imperial" else {})
        text = f"{label} (from Open-Meteo)\n{service.get_json(forecast, params, _format_forecast)}"
        return text, WeatherArtifact(kind="thinkact.weather", place=label, coordinates=coordinates)

    return get_weather


def _locate(service: Service, url: str, place: str) -> _Place:
    def search(name: str, count: int) -> list[_Place]:
        params = {"name": name, "count": count, "language": guess_language(name)}
        return service.get_json(url, params, _parse_places)

    if found := search(place, 1):
        return found[0]
    # Not every version of the geocoder reads an area after the name.
    name, *areas = (part.strip() for part in re.split("[,，]", place))
    namesakes = search(name, 100) if areas else []
    for namesake in namesakes:
        if namesake.areas.issuperset(normalize(area) for area in areas if area):
            return namesake
    known = "; ".join(namesake.label for namesake in namesakes[:3])
    hint = f"There are: {known}" if known else "Give the name of a city"
    raise ToolException(f"there is no place {place!r}. {hint}.")


def _parse_places(answer: dict[str, Any]) -> list[_Place]:
    places = []
    for place in answer.get("results", ()):  # Empty fields are left out, and so is an empty list.
        areas = [place[key] for key in ("admin1", "country") if place.get(key)]
        label = ", ".join(dict.fromkeys([place["name"], *areas]))
        areas.append(place.get("country_code", ""))
        coordinates = {key: place.get(key, 0) for key in ("latitude", "longitude")}
        places.append(_Place(label, set(map(normalize, areas)), coordinates))
    return places


def _format_forecast(answer: dict[str, Any]) -> str:
    lines = [f"Now: {_fill(_NOW, answer['current'], answer['current_units'])}"]
    for number, day in enumerate(answer["daily"]["time"]):
        values = {name: series[number] for name, series in answer["daily"].items()}
        weekday = {0: "Today", 1: "Tomorrow"}.get(number) or f"{date.fromisoformat(day):%A}"
        lines.append(f"{weekday}, {day}: {_fill(_DAY, values, answer['daily_units'])}")
    return "\n".join(lines)


def _fill(template: str, values: dict[str, Any], units: dict[str, str]) -> str:
    fields = {
        name: "unknown" if value is None else f"{value} {units.get(name, '')}"
        for name, value in values.items()
    }
    fields["weather_code"] = _SKIES.get(values["weather_code"], "sky unknown")
    return template.format_map(fields)
