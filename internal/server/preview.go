package server

import "github.com/labstack/echo/v4"

func (a *API) previewRoutes(*echo.Echo) {}
